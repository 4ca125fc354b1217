"""Playing whole episodes of a host environment."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...agents import Agent, AgentState
from ...envs import HostEnv, with_parameters
from ..machine.cores import usable_threads
from ..rollouts.host import HostActor
from ..rollouts.host_policy import StepPolicy
from ..rollouts.threads import ActorThreads
from ..stopping import Stop
from .tally import STRETCH, Tally


class HostPlayer:
    """Steps on a thread of its own, so that a stop need not wait for a step that is stuck."""

    def __init__(
        self, agent: Agent, env: HostEnv, greedy: bool, max_steps: int, stop: Stop
    ) -> None:
        self._agent, self._max_steps, self._stop = agent, max_steps, stop
        self._env = dataclasses.replace(env, open=env.open_to_evaluate or env.open)
        self._policy = StepPolicy(agent, greedy)
        self._open = contextlib.ExitStack()
        self._kept: tuple[ActorThreads, HostActor] | None = None

    def play(
        self, state: AgentState, attributes: Mapping[str, Any], seeds: Sequence[np.ndarray]
    ) -> Iterator[list[Tally]]:
        """The tally of each run's [episode] `seeds`, again and again as its episodes go on.

        The runs share one batch of environments. If there is one run, `state` needs no axis for it.

        An environment that `remembers` has one seed at a time. Its instance goes on to its next
        episode in each call, until `close`.
        """
        own, in_turn = np.concatenate(seeds), self._env.remembers
        if in_turn and self._kept:
            thread, actor = self._kept
            thread.run(lambda *_: actor.restart(), self._stop)
        else:
            self.close()
            thread, actor = self._kept = self._open.enter_context(self.opened(attributes, own))
        tally = Tally.first(len(own))
        for stretch in itertools.count():
            key = np.array([[each[0], stretch] for each in seeds], np.uint32)
            key = key.reshape(*state.version.shape, 2)
            collect = functools.partial(
                actor.collect, state, STRETCH, key, padded_to=STRETCH, until_finished=in_turn
            )
            (rollout,) = thread.run(lambda _, stop, collect=collect: collect(stop), self._stop)
            tally = tally.adding(rollout.scores, self._max_steps)
            yield tally.split(len(seeds))

    def close(self) -> None:
        self._kept = None
        self._open.close()

    @contextlib.contextmanager
    def opened(
        self, attributes: Mapping[str, Any], seeds: np.ndarray
    ) -> Iterator[tuple[ActorThreads, HostActor]]:
        env = with_parameters(self._env, attributes)
        thread, actors = ActorThreads(1, self._env.hangs), []

        def open_actor(*_: object) -> None:
            actors.append(HostActor(self._agent, env, self._policy, seeds, usable_threads()))

        try:
            thread.run(open_actor, self._stop)
            yield thread, actors[0]
        finally:
            thread.close(lambda _: actors.pop().close() if actors else None)
