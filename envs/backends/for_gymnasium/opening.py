"""Opening a batch of environments where it steps soonest: in this process, or in workers."""

import contextlib
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...errors import warn_once
from ...interface import EnvConfig, HostEnv
from ..adapting.vector_batch import VectorBatch
from ..adapting.vector_info import VectorInfo
from .first_steps import StepTime, steps_of_copies
from .global_generators import WithOwnGenerators, seed_global_generators
from .share import Build, Spaces, in_this_process
from .users_code import users_modules, variables_in
from .workers import Workers

# What a step of the batch pays to be handed to workers at all, and to each one. The first is about
# twice what it takes, as workers also take seconds to start, and the timed steps run cold code.
_HANDOVER_SECONDS, _SECONDS_FOR_A_WORKER = 400e-6, 25e-6
_SLOW_STEP_SECONDS = 1e-3  # So slow that even a process for each environment costs little.


class _Trial(NamedTuple):
    """How instances in one worker compared with an instance in this process."""

    same_steps: bool
    other_variables: Sequence[str] = ()


@dataclass
class Opener:
    """Made from what the first steps of one instance showed."""

    env: HostEnv
    config: EnvConfig
    build: Build
    spaces: Spaces
    step: StepTime
    draws_globally: bool

    def count_workers(self, num_envs: int, cores: int) -> int:
        """0 means this process. A slow simulator is kept out of it, in case it crashes."""
        if self.config.subprocesses != "auto":
            return num_envs if self._kept_apart else 0

        def seconds(workers: int) -> float:
            handover = workers and _HANDOVER_SECONDS + workers * _SECONDS_FOR_A_WORKER
            return math.ceil(num_envs / max(workers, 1)) * self.step.seconds + handover

        quickest = min(range(self._kept_apart, min(cores, num_envs) + 1), key=seconds)
        if not quickest:
            return 0
        same_steps, other_variables = self._trial
        if same_steps and not other_variables:
            alone = self.step.waits or self.config.num_envs == 1  # Two were not tried together.
            return num_envs if self._kept_apart and alone else quickest
        # Instances that take other steps may share a simulator, and so need a process each.
        return num_envs if self._kept_apart and not same_steps else 0

    def open(self, seeds: Sequence[int], cores: int) -> VectorBatch:
        if not (count := self.count_workers(len(seeds), cores)):
            return self._open_here(self.build, seeds)
        # An environment that has passed no trial may need what a script has set up.
        import_script = self.config.subprocesses == "always" or not self._trial.same_steps
        builds = self._builds(self.build, seeds, self._kept_apart or self.draws_globally)
        with contextlib.ExitStack() as on_failure:
            workers = on_failure.enter_context(contextlib.closing(Workers(count, import_script)))
            self.env.hangs.call("the constructor", workers.open, builds, seeds, self.spaces)
            on_failure.pop_all()
        return self._as_batch(workers, seeds)

    def to_evaluate(self, seeds: Sequence[int], cores: int) -> VectorBatch:
        """A few episodes of quick steps take less time than starting workers does."""
        return self.open(seeds, cores if self._kept_apart else 1)

    def to_render(self, seed: int) -> VectorBatch:
        """Only this process can show a picture."""
        return self._open_here(functools.partial(self.build, render_mode="rgb_array"), [seed])

    @property
    def _kept_apart(self) -> bool:
        slow = self.config.subprocesses == "auto" and self.step.seconds > _SLOW_STEP_SECONDS
        return slow or self.config.subprocesses == "always"

    @functools.cached_property
    def _trial(self) -> _Trial:
        name, hangs = self.env.name, self.env.hangs
        trial = hangs.run_and_poll(lambda: hangs.call("a trial in a worker", self._try_in_a_worker))
        if trial.other_variables:
            warn_once(
                f"a worker process would have another {trial.other_variables[0]} than this one, so "
                f"{name} cannot be shared among workers. Give it what it needs by env.kwargs or, "
                "if that variable does not matter, use --env.subprocesses=always"
            )
        elif not (trial.same_steps or self._kept_apart):
            warn_once(
                f"{name} steps on one core, as in a worker process it did not behave as it does "
                "here. Draw its random numbers from self.np_random, and define it in a file"
            )
        return trial

    def _try_in_a_worker(self) -> _Trial:
        spaces = self.env.observation_space, self.env.action_space
        first_steps = functools.partial(steps_of_copies, self.env.name, spaces, self.build)
        copies = min(self.config.num_envs, 2)
        with contextlib.closing(Workers(1)) as worker, contextlib.suppress(Exception):
            here, modules = first_steps(1)
            ((there, _),) = worker.call(functools.partial(first_steps, copies))
            modules |= worker.call(users_modules)[0]
            (theirs,) = worker.call(functools.partial(variables_in, modules))
            ours = variables_in(modules)
            others = sorted(key for key in ours.keys() & theirs.keys() if ours[key] != theirs[key])
            return _Trial(there == here * copies, others)
        return _Trial(False)

    def _open_here(self, build: Build, seeds: Sequence[int]) -> VectorBatch:
        if not self.draws_globally:  # In case it draws from them only now and then.
            seed_global_generators(int(seeds[0]))
        builds = self._builds(build, seeds, self.draws_globally)
        return self._as_batch(
            self.env.hangs.call("the constructor", in_this_process, builds), seeds
        )

    def _builds(self, build: Build, seeds: Sequence[int], own_generators: bool) -> list[Build]:
        if not own_generators:
            return [build] * len(seeds)
        return [functools.partial(WithOwnGenerators, build, int(seed)) for seed in seeds]

    def _as_batch(self, vector: Any, seeds: Sequence[int]) -> VectorBatch:
        return VectorBatch(self.env, vector, VectorInfo(self.config, len(seeds)), seeds)
