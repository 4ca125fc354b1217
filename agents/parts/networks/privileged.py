"""Keeping from a policy the parts of an observation that are meant for its critic alone."""

from fnmatch import fnmatchcase

import jax

from ....envs import InputError, Observations
from ...types import Observation
from .torsos import NetworkConfig


def policy_space(space: Observations, network: NetworkConfig) -> Observations:
    """The space without the keys, at any depth, that `network.critic_only` names."""
    unused = set(network.critic_only) - set(NetworkConfig.critic_only)

    def is_hidden(key: object) -> bool:
        matching = {name for name in network.critic_only if fnmatchcase(str(key), name)}
        unused.difference_update(matching)
        return bool(matching)

    def visible(part: Observations) -> Observations:
        if isinstance(part, dict):
            return {key: visible(inner) for key, inner in part.items() if not is_hidden(key)}
        return tuple(map(visible, part)) if isinstance(part, tuple) else part

    seen = visible(space)
    if unused:
        keys = f"Its keys are {', '.join(map(str, space))}" if isinstance(space, dict) else ""
        raise InputError(
            f"network.critic_only names {min(unused)!r}, which is no key of the observation. "
            f"{keys or 'Leave the setting out'}."
        )
    if not jax.tree.leaves(seen):
        raise InputError("network.critic_only leaves the policy nothing to observe. Set it to [].")
    return seen


def part_for(space: Observations, observation: Observation) -> Observation:
    """What a space from `policy_space` has of a whole observation."""
    if isinstance(space, dict):
        return {key: part_for(part, observation[key]) for key, part in space.items()}
    return tuple(map(part_for, space, observation)) if isinstance(space, tuple) else observation
