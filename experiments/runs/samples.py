"""A few inputs and outputs, which are stored with a policy that a user's code computes.

Weights still fit a network whose `relu` has become `tanh`. Its outputs do not.
"""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from ...agents import Agent, AgentState
from ...configs import RunConfig, is_importable
from ...envs import Box, InputError, Observations, Space, option_counts
from ...launch.rollouts import first_carry
from .arrays import fill, named_arrays, under
from .checkpoints import Checkpoint

_ROWS = 16


def typical_observations(space: Observations, state: AgentState, rows: int) -> Any:
    """Random rows around the normaliser's means, with some far from them and some rounded."""
    rng = np.random.default_rng(0)
    moments = state.statistics.get("observation") if isinstance(state.statistics, dict) else None

    def draw(part: Space, running: Any = None) -> np.ndarray:
        shape = (rows, *part.shape)
        if not isinstance(part, Box):
            return rng.integers(option_counts(part).reshape(part.shape), size=shape, dtype=np.int32)
        if part.frames:
            return rng.integers(256, size=shape, dtype=np.uint8)
        noise = rng.normal(size=shape)
        noise[1::4] *= 5
        if hasattr(running, "variance"):
            noise = np.asarray(running.mean) + np.sqrt(np.asarray(running.variance)) * noise
        noise[2::4] = noise[2::4].round()
        return noise.astype(np.float32)

    return jax.tree.map(draw, space, *[] if moments is None else [moments])


class Sampler(NamedTuple):
    config: RunConfig
    agent: Agent
    space: Observations

    def arrays(self, field: str, state: AgentState) -> dict[str, np.ndarray]:
        """What is to be stored with the state under `field`. Shoal's own code needs nothing."""
        name, module = self.config.agent_name, self.config.network.module
        if module == "none" and ":" not in name and is_importable(name):
            return {}
        inputs = typical_observations(self.space, state, _ROWS)
        samples = {"inputs": inputs, "outputs": self._act(state, inputs)}
        return named_arrays({f"samples.{field}": samples})

    def require_same(self, checkpoint: Checkpoint, field: str, state: AgentState) -> None:
        """Raises `InputError` if this state of the checkpoint's no longer acts as it did."""
        samples = under(f"samples.{field}.", checkpoint.arrays)
        if not (stored := under("outputs.", samples)):
            return
        like = {"inputs": typical_observations(self.space, state, _ROWS)}
        inputs = fill(like, samples)["inputs"]
        now = named_arrays(self._act(state, inputs))
        same = np.all([_same_rows(now.get(name), then) for name, then in stored.items()], axis=0)
        if (~same).sum() > 1:  # On another machine, rounding may break a tie between two actions.
            raise InputError(
                f"the policy in {checkpoint.path} no longer gives the outputs that were stored "
                "with it, so its network's or its agent's code has changed. Restore that code, "
                "whose commit is in run.json. To train the new code from these weights, use "
                "--start_from."
            )

    def require_resumable(self, checkpoint: Checkpoint) -> None:
        if under("samples.state.", checkpoint.arrays):
            shapes = jax.eval_shape(self.agent.init, jax.random.key(0))
            like = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes.for_acting())
            self.require_same(checkpoint, "state", checkpoint.policy("state", like))

    def _act(self, state: AgentState, inputs: Any) -> Any:
        # With the config's hyperparameters, as a checkpoint has none.
        acting = state.for_acting()._replace(hyperparameters=self.config.agent)
        return _outputs(self.agent.act, acting, first_carry(self.agent, _ROWS), inputs)


@functools.partial(jax.jit, static_argnums=0)
def _outputs(act: Any, state: AgentState, carry: Any, inputs: Any) -> Any:
    with jax.default_matmul_precision("highest"):
        return act(state, carry, inputs, jax.random.split(jax.random.key(0), _ROWS), True)


def _same_rows(now: np.ndarray | None, then: np.ndarray) -> Any:
    if now is None or now.shape != then.shape:
        return np.zeros(_ROWS, bool)
    close = np.isclose(now.astype(float), then.astype(float), 1e-2, 1e-4, equal_nan=True)
    return close.reshape(_ROWS, -1).all(axis=1)
