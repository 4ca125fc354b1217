"""Playing whole episodes of a device environment, in a compiled loop."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ...agents import Agent, AgentState
from ...envs import DeviceEnv, with_parameters
from ..compilation import Compilation
from ..layout import Layout
from ..rollouts import device
from .tally import STRETCH, Tally

_STRETCHES_IN_A_CALL = 40  # Between calls, the host can stop or show progress.


class _Games(NamedTuple):
    actors: device.Actors
    tally: Tally


def first_episode_returns(
    agent: Agent, env: DeviceEnv, greedy: bool, max_steps: int, state: AgentState, seeds: jax.Array
) -> jax.Array:
    """The return of the first episode of a new environment, for each of [env] integer seeds."""
    games = _begin(agent, env, seeds)
    tally = _play(agent, env, greedy, max_steps, state, seeds, games, max_steps).tally
    return jnp.where(tally.playing, jnp.nan, tally.returns)


class DevicePlayer:
    """Plays the episodes of a lone run, or those of every run in a population at once."""

    def __init__(
        self, agent: Agent, env: DeviceEnv, greedy: bool, max_steps: int, layout: Layout
    ) -> None:
        self._agent, self._env, self._layout = agent, env, layout
        self._greedy, self._max_steps = greedy, max_steps
        self._programs: dict[int, Compilation] = {}

    def prepare(self, state: AgentState, parameters: Any, episodes: int) -> Compilation:
        """Begin to compile for arguments of these shapes and shardings."""
        agent, max_steps = self._agent, self._max_steps

        def go_on(state: AgentState, parameters: Any, seeds: jax.Array, games: _Games) -> _Games:
            env = with_parameters(self._env, parameters)
            games = optax.tree.where(games.tally.steps == 0, _begin(agent, env, seeds), games)
            until = jnp.minimum(games.tally.steps + STRETCH * _STRETCHES_IN_A_CALL, max_steps)
            return _play(agent, env, self._greedy, max_steps, state, seeds, games, until)

        def begin(parameters: Any, seeds: jax.Array) -> _Games:
            return _begin(agent, with_parameters(self._env, parameters), seeds)

        if episodes not in self._programs:
            seeds = np.zeros(episodes, np.int32)
            shapes = jax.eval_shape(begin, self._layout.shapes_of_one(parameters), seeds)
            program = self._layout.program(go_on, None, None)
            arguments = state, parameters, *self._layout.like((seeds, shapes))
            self._programs[episodes] = Compilation(program, *arguments)
        return self._programs[episodes]

    def play(self, state: AgentState, parameters: Any, seeds: np.ndarray) -> Iterator[Tally]:
        """The tally of the [run, episode] `seeds`, again and again as their episodes go on."""
        compilation = self.prepare(state, parameters, seeds.shape[1])
        program = compilation.result()
        unbegun = jax.tree.map(_zeros, self._layout.shapes_of_one(compilation.outputs))
        placed, games = self._layout.place(list(seeds)), self._layout.place([unbegun])
        while True:
            games = program(state, parameters, placed, games)
            tallies = self._layout.fetch(games.tally, range(len(seeds)))
            yield jax.tree.map(lambda *runs: np.hstack(runs), *tallies)


def _begin(agent: Agent, env: DeviceEnv, seeds: jax.Array) -> _Games:
    tally = jax.tree.map(jnp.asarray, Tally.first(len(seeds), env.info_keys))
    return _Games(device.reset(agent, env, jax.vmap(jax.random.key)(seeds)), tally)


def _play(
    agent: Agent,
    env: DeviceEnv,
    greedy: bool,
    max_steps: int,
    state: AgentState,
    seeds: jax.Array,
    games: _Games,
    until: Any,
) -> _Games:
    """Go on until every episode has ended, or `until` steps have been taken."""

    def goes_on(games: _Games) -> jax.Array:
        return games.tally.playing.any() & (games.tally.steps < until)

    def stretch(games: _Games) -> _Games:
        key = jnp.array([seeds[0], games.tally.steps // STRETCH], jnp.uint32)
        actors, rollout = device.collect(
            agent, env, STRETCH, state, games.actors, key, greedy=greedy
        )
        return _Games(actors, games.tally.adding(rollout.scores, max_steps))

    return jax.lax.while_loop(goes_on, stretch, games)


def _zeros(like: jax.ShapeDtypeStruct) -> Any:
    if jnp.issubdtype(like.dtype, jax.dtypes.prng_key):
        return jnp.zeros(like.shape, like.dtype)
    return np.zeros(like.shape, like.dtype)
