"""envpool's step as a call within a compiled program."""

import functools
import sys
from collections.abc import Sequence
from typing import Any, Self

import jax
import numpy as np

from ..errors import require_finite
from ..interface import Notes, TimeStep
from .adapting.vector_batch import VectorBatch


def has_xla(spec: Any) -> bool:
    """Whether pools of this envpool spec can be called from XLA."""
    fixed = all(-1 not in array.shape[1:] for array in spec.state_array_spec.values())
    return fixed and sys.platform == "linux"


class TraceablePool(VectorBatch):
    """A `TraceableBatch`. A program that calls it holds its address, so it must outlive that."""

    @property
    def sums_info(self) -> bool:
        return self._numbers.has_sums

    def first_position(self) -> Any:
        return self._xla[0], self._status

    def traced_step(
        self, position: Any, action: jax.Array, among: Sequence[Self] = ()
    ) -> tuple[Any, TimeStep, Notes]:
        (handle, status), types = position, self._vector.spec.action_array_spec
        handles, *_, steps = zip(*(pool._xla for pool in among or [self]), strict=True)
        # envpool's call has the address as a constant, and only passes its handle along.
        which = (np.stack(handles) == handle[None]).all(axis=1).argmax()
        with jax.enable_x64(True):
            own = self._rules.action(status, action)
            if not isinstance(own, dict):
                own = own.astype([*types.values()][-1].dtype)
            handle, result = jax.lax.switch(which, steps, handle, own)
            status, step = self._rules.outcome(status, result)
            step = step._replace(score=step.score.astype(np.float32))
            integers = [part.astype(np.int32) for part in self._integers(result[0])]
            info = {k: v.astype(np.float32) for k, v in self._numbers.logged(result[-1]).items()}
        return (handle, status), step, Notes(integers, info)

    def checked(self, steps: TimeStep, notes: Notes) -> TimeStep:
        integers, info = notes
        self._require_in_range("step", integers)
        require_finite(self._env.name, "reward", steps.score)
        self._require_finite(steps.observation)
        return steps.with_info(self._numbers.after_steps(info, steps.valid, steps.finished))

    @functools.cached_property
    def _xla(self) -> tuple[Any, ...]:
        """The handle, and the functions that receive, send and step."""
        # envpool lays out the call's buffers by JAX's types, and its handler fills them untyped.
        # In 32-bit mode, a task with float64 arrays would overrun them and corrupt the heap.
        with jax.enable_x64(True):
            return self._vector.xla()
