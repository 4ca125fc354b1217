"""Playing whole episodes of a host environment."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...agents import Agent, AgentState
from ...envs import HostEnv, InputError, with_parameters
from ..machine.cores import usable_threads
from ..rollouts.host import CannotOpen, HostActor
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
        self._opened = contextlib.ExitStack()
        self._kept: tuple[ActorThreads, HostActor] | None = None

    def require_room(self) -> None:
        """Check that an instance of the environment can be opened beside those that are open."""
        try:
            self._open({}, np.zeros(1, np.int32))
        except CannotOpen as error:
            raise InputError(
                f"evaluation needs another instance of {self._env.name} beside training's, and "
                f"it could not start ({error.cause}). Train with --eval.every=0, and score "
                "the policy afterwards with `shoal evaluate`."
            ) from error
        finally:
            self.close()

    def play(
        self, state: AgentState, attributes: Mapping[str, Any], seeds: np.ndarray
    ) -> Iterator[Tally]:
        """The tally of the [run, episode] `seeds`, again and again as their episodes go on.

        The runs share one batch of environments. If there is one run, `state` needs no axis for it.

        An environment that `remembers` has one seed at a time. Its instance goes on to its next
        episode in each call, until `close`.
        """
        in_turn = self._env.remembers
        if in_turn and self._kept:
            thread, actor = self._kept
            thread.run(lambda *_: actor.restart(), self._stop)
        else:
            thread, actor = self._kept = self._open(attributes, seeds.ravel())
        tally = Tally.first(seeds.size)
        for stretch in itertools.count():
            key = np.array([[each[0], stretch] for each in seeds], np.uint32)
            key = key.reshape(*state.version.shape, 2)
            collect = functools.partial(
                actor.collect, state, STRETCH, key, padded_to=STRETCH, until_finished=in_turn
            )
            (rollout,) = thread.run(lambda _, stop, collect=collect: collect(stop), self._stop)
            tally = tally.adding(rollout.scores, self._max_steps)
            yield tally

    def close(self) -> None:
        self._kept = None
        self._opened.close()

    def _open(self, values: Mapping[str, Any], seeds: np.ndarray) -> tuple[ActorThreads, HostActor]:
        self.close()
        env = with_parameters(self._env, values)
        thread, actors = ActorThreads(1, self._env.hangs), []
        self._opened.callback(thread.close, lambda _: actors.pop().close() if actors else None)

        def open_actor(*_: object) -> None:
            actors.append(HostActor(self._agent, env, self._policy, seeds, usable_threads()))

        thread.run(open_actor, self._stop)
        return thread, actors[0]
