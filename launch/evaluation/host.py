"""Playing whole episodes of a host environment."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ...agents import Agent, AgentState
from ...envs import HostEnv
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
        self._agent, self._env, self._max_steps, self._stop = agent, env, max_steps, stop
        self._policy = StepPolicy(agent, greedy)

    def play(self, state: AgentState, seeds: Sequence[np.ndarray]) -> Iterator[list[Tally]]:
        """The tally of one run's [episode] `seeds`, again and again as its episodes go on."""
        (own,) = seeds
        tally = Tally.first(len(own))
        with self.opened(own) as (thread, actor):
            for stretch in itertools.count():
                key = np.array([own[0], stretch], np.uint32)
                (rollout,) = thread.run(
                    lambda _, stop, key=key: actor.collect(state, STRETCH, key, stop), self._stop
                )
                tally = tally.adding(rollout.scores, self._max_steps)
                yield [tally]

    @contextlib.contextmanager
    def opened(self, seeds: np.ndarray) -> Iterator[tuple[ActorThreads, HostActor]]:
        thread, actors = ActorThreads(1, self._env.hangs), []

        def open_actor(*_: object) -> None:
            actors.append(HostActor(self._agent, self._env, self._policy, seeds, usable_threads()))

        try:
            thread.run(open_actor, self._stop)
            yield thread, actors[0]
        finally:
            thread.close(lambda _: actors.pop().close() if actors else None)
