import tracemalloc

import jax
import numpy as np
import pytest
from running import learn, play

from shoal.envs import EnvConfig, Trajectory, make_env
from shoal.launch.replay.buffer import ReplayBuffer, bytes_needed

STEPS, LENGTH = 600, 20


@pytest.mark.parametrize(
    ("name", "settings", "capacity"),
    [("Breakout-v5", {"frame_size": 42}, 800), ("CartPole-v1", {"backend": "envpool"}, 2000)],
)
def test_samples_are_exactly_the_newest_steps_across_lives_and_games(name, settings, capacity):
    first, steps = play(name, STEPS, lambda step: step % 7 % 2, **settings)
    assert steps.finished.sum() > 2
    observation = np.concatenate([first[None], steps.observation])
    # A step's place in the record rides along as its action.
    places = np.arange(2 * STEPS).reshape(STEPS, 2)
    rows = Trajectory(None, places, *steps[1:5], behaviour=(), version=None)
    space = make_env(EnvConfig(name, **settings)).observation_space
    buffer = ReplayBuffer(space, capacity, rows)
    for start in range(0, STEPS, LENGTH):
        part = jax.tree.map(lambda leaf, start=start: leaf[start : start + LENGTH], rows)
        buffer.add(part._replace(observation=observation[start : start + LENGTH + 1]))
    assert buffer.steps_added == steps.valid.sum()

    sample = buffer.sample(np.random.default_rng(0), 15 * min(capacity, 2 * STEPS))
    kept = sample.valid[0]
    time, env = np.divmod(sample.action[0, kept], 2)
    np.testing.assert_array_equal(sample.observation[0, kept], observation[time, env])
    np.testing.assert_array_equal(sample.observation[1, kept], observation[time + 1, env])
    for field in ("reward", "terminated", "truncated", "valid"):
        np.testing.assert_array_equal(
            getattr(sample, field)[0, kept], getattr(rows, field)[time, env]
        )
    # Up to a tenth of the slots may hold the older frames of a new game's first stack.
    sure, possible = (
        set(places[-slots:][steps.valid[-slots:]]) for slots in (capacity * 9 // 20, capacity // 2)
    )
    assert sure <= set(sample.action[0, kept]) <= possible


def test_an_atari_frame_is_stored_once():
    space = make_env(EnvConfig("Pong-v5")).observation_space
    shapes = Trajectory(None, *[np.zeros((1, 8), np.int32)] * 5, behaviour=(), version=None)
    tracemalloc.start()
    ReplayBuffer(space, 10_000, shapes)
    _, stored = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert stored == pytest.approx(10_000 * 84 * 84, rel=0.01)
    assert stored == pytest.approx(bytes_needed(space, 10_000, 0), rel=0.01)


@pytest.mark.slow
def test_dqn_waits_for_its_buffer_and_does_not_depend_on_devices():
    settings = {"name": "dqn", "replay_start": 200, "minibatches": 2, "learning_rate": 0.01}
    one, two = (learn(EnvConfig("CartPole-v1"), 4, count, **settings)[1] for count in (1, 2))
    assert [int(iteration.state.version) for iteration in one] == [0, 2, 4, 6]
    for a, b in zip(*(jax.tree.leaves(run[-1].state) for run in (one, two)), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-4)


def test_dqns_normaliser_counts_each_collected_step_once_and_no_replayed_one():
    """An episode shows 1 five times. Learning starts late, and replays each step many times."""
    settings = {"name": "dqn", "replay_start": 200, "minibatches": 2, "batch_size": 256}
    _, iterations = learn(EnvConfig("device_probes:Endless-device"), 4, **settings)
    counted = [float(each.state.statistics["observation"].rows) for each in iterations]
    assert counted == np.cumsum([each.update.steps for each in iterations]).tolist()
    assert [int(each.state.version) for each in iterations] == [0, 2, 4, 6]
