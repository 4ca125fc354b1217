"""`start_from`: the config and the weights that a new run takes from another."""

import dataclasses
import functools
import hashlib
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from ...agents import AgentState
from ...configs import (
    NO_PARENT,
    RunConfig,
    flatten,
    parse_settings,
    read_document,
    read_layer,
    resolve,
    to_settings,
    user_path,
)
from ...envs import InputError
from ..experiment import Experiment
from ..runs import kept_policies
from ..runs.arrays import fill, named_shapes
from ..runs.best_trial import run_or_best
from ..runs.folder import RunFolder
from ..runs.stored_policy import StoredPolicy
from ..runs.stored_spaces import Spaces

_MOST_NAMED = 4
_INHERITED = ("params", "statistics", "own")
# These change what a policy does, though its weights and spaces still fit.
_UNSEEN_IN_SHAPES = ("network.activation", "env.crop_frames")
_STATISTICS_OF = {
    "observation_normalizer": ("observation",),
    "reward_normalizer": ("return", "largest_reward"),
}
_log = logging.getLogger("shoal")


def resolve_run(
    settings: Mapping[str, Any],
    config: str | Path | None = None,
    preset: str | None = None,
    **options: Any,
) -> RunConfig:
    """`resolve`, over the config of the run that `start_from` names, if it names one."""
    settings = {**settings, **own_start(settings, config)}
    if (folder := parent_folder(settings, config)) is None:
        return resolve(settings, config, preset, **options)
    pinned = {**settings, "start_from": str(folder.path.absolute())}
    return resolve(pinned, config, preset, parent_settings(folder), **options)


def own_start(settings: Mapping[str, Any], config: str | Path | None) -> dict[str, Any]:
    """The config in a run's folder starts from that run's copy of its parent's policy.

    The parent may since have trained on, or gone.
    """
    if config is None or flatten(settings).keys() & {"start_from", "start_policy"}:
        return {}
    folder, digest = RunFolder(user_path(config).parent), read_document(config).get("start_sha256")
    if not (folder.policies / "0.npz").is_file() or folder.parent().get("params_sha256") != digest:
        return {}
    return {"start_from": str(folder.path), "start_policy": 0, "start_sha256": digest}


def parent_folder(settings: Mapping[str, Any], config: str | Path | None) -> RunFolder | None:
    """A sweep stands for its best trial."""
    given = ({} if config is None else read_layer(config)) | flatten(settings)
    named = parse_settings({"start_from": given.get("start_from", NO_PARENT)})["start_from"]
    return None if named == NO_PARENT else RunFolder(run_or_best(named))


def parent_settings(folder: RunFolder) -> dict[str, Any]:
    """With those that population-based training last gave it, if any."""
    stages = folder.outcome().get("lineage") or [{"settings": {}}]
    return to_settings(folder.read_config()) | stages[-1]["settings"]


class Parent:
    """A stored policy that is known to fit a new run. Optimisers start afresh."""

    def __init__(self, experiment: Experiment) -> None:
        """Raises `InputError` if the policy does not fit, and warns of what else does not."""
        config = experiment.config
        which, pinned = config.start_policy, config.start_sha256
        self._stored = stored = StoredPolicy.find(config.start_from, which, pinned)
        self._digest = stored.params_sha256()
        if pinned not in (NO_PARENT, self._digest):
            raise InputError(
                f"{stored.folder.path} no longer has the policy that this config starts from, "
                "as it was trained further or again. Give the config.yaml in the folder of a run "
                "that did start from it, or start from today's with --start_sha256=none."
            )
        self._arrays, state = stored.arrays(), experiment.state_shapes()
        unwanted = _unwanted_statistics(config, stored.config, self._arrays)
        self._arrays = {k: v for k, v in self._arrays.items() if not k.startswith(unwanted)}
        wanted = {k: v for k, v in _parts(state).items() if not ".".join(k).startswith(unwanted)}
        misfits = {part: self._misfits(part, tree) for part, tree in wanted.items()}
        self._fitting = [part for part in misfits if not misfits[part]]
        trained = stored.folder.spaces()
        changes = Spaces.of(experiment.env).differences(trained) if trained else []
        if needed := [text for part in misfits if _is_needed(part) for text in misfits[part]]:
            raise InputError(
                f"the policy of {stored.folder.path} does not fit this run: "
                f"{_listed(changes + needed)}. Use the same spaces and network settings."
            )
        if critic := misfits.get(("params", "critic")):
            _log.warning(
                "the critic starts afresh, as its parent's does not fit: %s", _listed(critic)
            )
        now, before = to_settings(config), to_settings(stored.config)
        unseen = (*_UNSEEN_IN_SHAPES, f"agent.{config.algorithm.roles.observation_normalizer}")
        changed = [key for key in unseen if key in now and now[key] != before.get(key, now[key])]
        changes += [f"{key} is {now[key]}, and was {before[key]}" for key in changed]
        if changes:
            _log.warning("the policy will not act as its parent did: %s", _listed(changes))

    @staticmethod
    def of(experiment: Experiment) -> "Parent | None":
        return None if experiment.config.start_from == NO_PARENT else Parent(experiment)

    def pin(self, config: RunConfig) -> RunConfig:
        """The config that starts from these very weights, or else is refused."""
        return dataclasses.replace(config, start_sha256=self._digest)

    def keep_in(self, folder: RunFolder) -> None:
        """Copy what was inherited to the new run's folder, so that its config can repeat it."""
        arrays = {f"state.{k}": v for k, v in self._arrays.items() if k.startswith(_INHERITED)}
        kept_policies.save(folder, 0, 0, arrays)

    def inherit(self, state: AgentState) -> AgentState:
        """A new run's first state, with the parent's weights and normalisers."""
        for part, tree in _parts(state).items():
            if part in self._fitting:
                name, field = ".".join(part), getattr(state, part[0])
                filled = fill({name: tree}, self._arrays)[name]
                state = state._replace(
                    **{part[0]: field | {part[1]: filled} if part[1:] else filled}
                )
        source = state.params
        if isinstance(state.target, dict) and isinstance(source, dict):  # It may copy only a part.
            source = {name: source.get(name) for name in state.target}
        has_target = jax.tree.structure(state.target) == jax.tree.structure(source)
        return state._replace(target=source) if has_target else state

    @functools.cached_property
    def as_json(self) -> dict[str, Any]:
        """For run.json. Parents have the same `config_sha256` if they are seeds of one config.

        That takes the same settings and code, and the same stage of training.
        """
        stored, record = self._stored, self._stored.checkpoint.record
        if stored.which == 0:
            return stored.folder.parent()
        reason = (record.early_finish or {}).get("reason")
        ended = (
            isinstance(stored.which, int)
            or record.steps >= stored.config.steps
            or reason == "score"
        )
        settings = to_settings(stored.config) | {
            "seed": None,
            "start_from": stored.folder.parent().get("config_sha256"),
            "start_sha256": None,
            "stage": [stored.which, None if ended else record.steps],
            "code": stored.folder.module_hashes(),
        }
        return {
            "folder": str(stored.folder.path.absolute()),
            "policy": stored.which,
            "step": stored.step,
            "params_sha256": self._digest,
            "config_sha256": hashlib.sha256(
                json.dumps(settings, sort_keys=True).encode()
            ).hexdigest(),
        }

    def _misfits(self, part: tuple[str, ...], tree: Any) -> list[str]:
        prefix = ".".join(part)
        own = named_shapes({prefix: tree})
        theirs = named_shapes(
            {k: v for k, v in self._arrays.items() if f"{k}.".startswith(f"{prefix}.")}
        )
        return [
            f"{name} is {own.get(name, 'absent')} in this run, "
            f"and {theirs.get(name, 'absent')} in the parent"
            for name in own | theirs
            if own.get(name) != theirs.get(name)
        ]


def _unwanted_statistics(
    config: RunConfig, parents: RunConfig, arrays: Mapping[str, Any]
) -> tuple[str, ...]:
    """The paths of the normalisers that the new run turns off."""
    unwanted = []
    for role, parts in _STATISTICS_OF.items():
        name, paths = config.algorithm.setting_for(role), tuple(f"statistics.{p}" for p in parts)
        # A parent that had it off may have been trained behind its own parent's.
        is_frozen = name and not getattr(parents.agent, name, True)
        is_needed = is_frozen and any(key.startswith(paths) for key in arrays)
        unwanted += paths if name and not getattr(config.agent, name) and not is_needed else ()
    return tuple(unwanted)


def _parts(state: AgentState) -> dict[tuple[str, ...], Any]:
    """What is taken over whole or not at all, such as ("params", "policy"), by its path."""
    found = {}
    for field in _INHERITED:
        tree = getattr(state, field)
        found |= (
            {(field, k): v for k, v in tree.items()} if isinstance(tree, dict) else {(field,): tree}
        )
    return found


def _is_needed(part: tuple[str, ...]) -> bool:
    """Whether actions depend on it."""
    if part[0] == "params":
        return part[1:] not in (("critic",), ("variant",))
    return part in (("statistics",), ("statistics", "observation"), ("statistics", "batch"))


def _listed(texts: list[str]) -> str:
    more = [f"and {len(texts) - _MOST_NAMED} more"] * (len(texts) > _MOST_NAMED)
    return "; ".join(texts[:_MOST_NAMED] + more)
