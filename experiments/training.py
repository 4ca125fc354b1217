"""`train`: start a run, or resume one."""

import contextlib
import functools
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from jax.sharding import Mesh

from ..configs import RunConfig, resolve
from ..configs.merging import amend
from ..configs.run_config import to_yaml
from ..envs import InputError, RunError
from ..launch.actor_config import acting_devices
from ..launch.devices import make_mesh, share_gpus
from ..launch.hogwild.schedule import require_workers_can_run
from ..launch.memory import require_batch_fits
from ..launch.replayed import require_replay_can_run
from . import checkpoints
from .checkpoints import Checkpoint
from .experiment import Experiment
from .files import write_atomically
from .loop import Loop
from .progress import ProgressDisplay
from .run_folder import RunFolder
from .signals import StopRequest
from .snapshot import Snapshot


class TrainResult(NamedTuple):
    folder: Path
    summary: dict[str, Any]
    """What summary.json holds."""


def train(
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    preset: str | None = None,
    resume: str | Path | None = None,
    quiet: bool = False,
    **settings: Any,
) -> TrainResult:
    """Train an agent, as `shoal train` does.

    Settings have their flags' names, and a section is a dict:
    `train(agent={"name": "trpo", "max_kl": 0.02}, env="CartPole-v1", steps="200k")`.

    Ctrl-C and SIGTERM save the run, and then have their usual effect.

    Raises:
        InputError: A setting or file is wrong. Nothing has been changed.
        RunError: The run failed. Its last good state is saved.
    """
    began = time.monotonic()
    with StopRequest(pass_on=True) as stop:
        if resume is None:
            return _start(resolve(settings, config, preset), out, quiet, stop, began)
        folder = RunFolder(resume)
        elsewhere = out is not None and RunFolder(out).path.resolve() != folder.path.resolve()
        if elsewhere or config is not None or preset is not None:
            raise InputError(
                "--resume goes on in the run's own folder with its own config. "
                "Leave out --out, --config and --preset."
            )
        return _resume(folder, settings, quiet, stop, began)


def _prepare(config: RunConfig) -> tuple[Experiment, Mesh]:
    """Make every check that needs no long work."""
    if config.schedule == "hogwild":
        share_gpus()
    mesh = make_mesh(config.devices)
    experiment = Experiment.build(config)
    sizes, state = (config.env.num_envs, config.agent.rollout_length), experiment.state_shapes()
    require_batch_fits(experiment.env, *sizes, state, mesh, config.acting.lag)
    acting_devices(config.actors, mesh)
    if config.schedule == "hogwild":
        require_workers_can_run(config.hogwild, config.workers, state)
    if experiment.agent.replay is not None:
        require_replay_can_run(experiment.agent.replay, experiment.env.observation_space, mesh)
    return experiment, mesh


def _begin(
    loop: Loop, checkpoint: Checkpoint | None, stop: StopRequest, undo: Callable[[], None]
) -> Snapshot:
    """Start the loop. If it is refused, leave the folder as it was."""
    try:
        return loop.start(checkpoint)
    except (InputError, RunError) as error:
        if stop():  # The signal may have reached environment workers too.
            raise RunError(
                "stopped as the environments were starting; --resume goes on."
            ) from error
        undo()
        raise


def _start(
    config: RunConfig, out: str | Path | None, quiet: bool, stop: StopRequest, began: float
) -> TrainResult:
    experiment, mesh = _prepare(config)
    folder = RunFolder.default(config) if out is None else RunFolder(out)
    loop = Loop(experiment, mesh, folder, stop, began)
    with folder.locked(), contextlib.closing(loop):
        folder.require_unused()
        folder.record_launch(config, None)
        with ProgressDisplay(config.steps, quiet) as display:
            snapshot = _begin(loop, None, stop, undo=folder.withdraw)
            return TrainResult(folder.path, loop.run(snapshot, display))


def _resume(
    folder: RunFolder, settings: dict[str, Any], quiet: bool, stop: StopRequest, began: float
) -> TrainResult:
    saved = folder.read_config()
    config = amend(saved, settings)
    with folder.locked():
        experiment, mesh = _prepare(config)
        checkpoint = checkpoints.load_latest(folder.checkpoints)
        if checkpoint is None and folder.metrics.exists():
            raise InputError(
                f"{folder.checkpoints} holds no checkpoint. Restore it, or repeat the run "
                f"elsewhere with --config={folder.config}."
            )
        done = checkpoint.record.steps if checkpoint else 0
        if config.steps != saved.steps and config.steps <= done:
            raise InputError(
                f"the run has already taken {done:,} steps, and --steps is the total. Give more."
            )
        if config.steps <= done:
            with contextlib.suppress(OSError, ValueError):
                return TrainResult(folder.path, json.loads(folder.summary.read_bytes()))
        loop = Loop(experiment, mesh, folder, stop, began)
        with contextlib.closing(loop), ProgressDisplay(config.steps, quiet) as display:
            # Written before compiling, so that a kill cannot lose a longer --steps.
            undo = functools.partial(write_atomically, folder.config, folder.config.read_bytes())
            write_atomically(folder.config, to_yaml(config))
            snapshot = _begin(loop, checkpoint, stop, undo)
            folder.summary.unlink(missing_ok=True)
            folder.error.unlink(missing_ok=True)
            folder.record_launch(config, done)
            if checkpoint:
                checkpoints.set_aside_newer(checkpoint)
            return TrainResult(folder.path, loop.run(snapshot, display))
