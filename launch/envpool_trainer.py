"""The trainer on envpool, whose state is partly in a simulator outside JAX."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jax.custom_batching import custom_vmap

from ..agents import AgentState
from ..envs import HostEnv, InputError
from .evaluation.evaluator import CUT_OFF, EvaluationRules, Evaluator
from .rollouts.device import Actors
from .rollouts.episodes import RETURN
from .rollouts.live_pool import LivePool
from .rollouts.records import Rollout
from .state import RunState
from .trainer import Trainer
from .update import Metrics


@dataclass(frozen=True, eq=False)
class EnvpoolTrainer(Trainer):
    """It has one run at a time, on one device."""

    env: HostEnv  # pyright: ignore[reportIncompatibleVariableOverride]
    _pools: list[LivePool] = field(default_factory=list, init=False)

    def advance(
        self, run: RunState, updates: int, axis_name: str | None = None
    ) -> tuple[RunState, Metrics]:
        if axis_name:
            raise _one_run_only()
        return super().advance(run._replace(agent=_unmapped(run.agent)), updates)

    def evaluate(
        self,
        run: RunState,
        key: Any,
        episodes: int = 10,
        greedy: bool = True,
        max_steps: int = 100_000,
    ) -> jax.Array:
        seeds = self._episode_seeds(key, episodes)
        if any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves((run.agent, seeds))):
            raise InputError(
                f"evaluating on {self.env.name} opens new simulators, which a compiled program "
                "cannot do. Call evaluate outside jit and vmap."
            )
        evaluator = Evaluator(self.agent, self.env, EvaluationRules(greedy, max_steps))
        played = evaluator.episodes(run.agent, [np.asarray(seeds)])
        return jnp.where(played[CUT_OFF][0], jnp.nan, played[RETURN][0])

    def close(self) -> None:
        while self._pools:
            self._pools.pop().close()

    def _first_actors(
        self, seed: Any, count: int, axis_name: str | None
    ) -> tuple[Actors, list[str]]:
        if axis_name:
            raise _one_run_only()
        if not isinstance(seed, int | np.integer):
            raise InputError(
                f"{self.env.name} is seeded outside JAX, so init needs a plain integer, and not a "
                "key or a traced value. For many seeds at once, use shoal.sweep."
            )
        self.close()
        self._pools.append(pool := LivePool(self.agent, self.env, int(seed), count))
        state = jax.eval_shape(self.agent.init, jax.random.key(0)).for_acting()
        return pool.first, pool.info_keys(state)

    def _collect(
        self,
        run: RunState,
        policy: AgentState,
        may_step: Any,
        rows: int,
        length: Any,
        axis_name: str | None,
    ) -> tuple[Actors, Rollout]:
        pool, length = run.actors.env[0], run.agent.hyperparameters.rollout_length
        return pool.collect(length, policy, run.actors, run.updates, may_step)


def _one_run_only() -> InputError:
    return InputError(
        "a simulator outside JAX cannot be copied by vmap or split by an axis_name. For many runs "
        "use shoal.sweep, and for several devices shoal.train."
    )


@custom_vmap
def _unmapped(state: AgentState) -> AgentState:
    return state


@_unmapped.def_vmap
def _(*_: Any) -> Any:
    raise _one_run_only()
