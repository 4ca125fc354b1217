"""Making environments repeatable that draw from `random` or `np.random`, and not `np_random`."""

# ruff: noqa: NPY002 (NumPy's global generator is the subject here.)

import contextlib
import random
import threading
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np

_lock = threading.Lock()


def seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)


@contextlib.contextmanager
def watching_global_generators() -> Iterator[Callable[[], bool]]:
    """Give a function that says whether either has been used. Their states are put back after.

    They start from new states, as code that seeds them could end at the very states it found.
    """
    users_states = _exchange((random.Random().getstate(), np.random.RandomState().get_state()))
    at_start = _comparable_states()
    try:
        yield lambda: _comparable_states() != at_start
    finally:
        _exchange(users_states)


class WithOwnGenerators(gymnasium.Wrapper):
    """During each call, the global generators hold this environment's own states.

    Its draws then depend on its seed alone, and not on which others share its process.
    """

    def __init__(self, build: Callable[[], gymnasium.Env], seed: int) -> None:
        self._states = random.Random(seed).getstate(), np.random.RandomState(seed).get_state()
        with self._own_states():
            super().__init__(build())

    def reset(self, **options: Any) -> Any:
        with self._own_states():
            return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        with self._own_states():
            return self.env.step(action)

    @contextlib.contextmanager
    def _own_states(self) -> Iterator[None]:
        with _lock:
            others = _exchange(self._states)
            try:
                yield
            finally:
                self._states = _exchange(others)


def _exchange(states: tuple[Any, Any]) -> tuple[Any, Any]:
    before = random.getstate(), np.random.get_state()
    random.setstate(states[0])
    np.random.set_state(states[1])
    return before


def _comparable_states() -> tuple[Any, Any]:
    name, words, *rest = np.random.get_state()
    return random.getstate(), (name, np.asarray(words).tolist(), *rest)
