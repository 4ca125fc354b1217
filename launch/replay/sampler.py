"""Feeding an agent from a replay buffer on the host."""

import jax
import numpy as np
from jax.sharding import Mesh

from ...agents import Replay
from ...envs import HostEnv, InputError, Observations, Trajectory
from ..layout import Layout
from ..machine.memory import require_replay_fits
from ..rollouts.records import Rollout
from .buffer import ReplayBuffer, bytes_needed


class ReplaySampler:
    """The buffer is not saved, so a resumed run fills it again."""

    def __init__(self, replay: Replay, env: HostEnv, shapes: Rollout, layout: Layout) -> None:
        self._replay, self._layout = replay, layout
        self._buffer = ReplayBuffer(env.observation_space, replay.capacity, shapes.trajectory)
        anywhere = np.zeros(replay.batch_size * replay.minibatches, int)
        self.shapes = layout.like(self._buffer.steps_at(anywhere, anywhere), Trajectory.env_axes())
        """Those of a sample."""

    def add_and_sample(self, trajectory: Trajectory, key: np.ndarray) -> Trajectory | tuple[()]:
        """The sample is on the learner's devices. It is empty until learning is to start."""
        self._buffer.add(jax.device_get(trajectory))
        if self._buffer.steps_added < self._replay.start:
            return ()
        count = self._replay.batch_size * self._replay.minibatches
        sample = self._buffer.sample(np.random.default_rng(key), count)
        return self._layout.place([sample], Trajectory.env_axes())


def require_replay_can_run(replay: Replay, space: Observations, mesh: Mesh) -> None:
    if replay.batch_size % mesh.size:
        raise InputError(
            f"devices ({mesh.size}) must divide agent.batch_size ({replay.batch_size}), as each "
            "takes an equal share. Change either."
        )
    require_replay_fits(replay_bytes(replay, space))


def replay_bytes(replay: Replay, space: Observations) -> int:
    return bytes_needed(space, replay.capacity, replay.batch_size * replay.minibatches)
