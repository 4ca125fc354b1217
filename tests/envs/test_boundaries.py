"""Episode boundaries mean the same on every back end."""

import numpy as np
import pytest
from running import play


@pytest.mark.parametrize("backend", ["gymnax", "envpool", "gymnasium"])
def test_a_time_limit_truncates_and_the_next_step_only_resets(backend):
    _, steps = play("CartPole-v1", 13, lambda step: 1, backend=backend, max_episode_steps=5)
    assert steps.truncated[:, 0].nonzero()[0].tolist() == [4, 10]
    assert (~steps.valid[:, 0]).nonzero()[0].tolist() == [5, 11]
    assert not steps.terminated.any()
    np.testing.assert_array_equal(steps.reward, steps.valid)
    np.testing.assert_array_equal(steps.finished, steps.truncated)
    velocity = steps.observation[:, :, 1]
    assert (velocity[4] > 0.9).all(), "the last observation is of a cart pushed five times"
    assert (abs(velocity[5]) <= 0.05).all(), "the next is a first one, whatever the action"


@pytest.mark.parametrize("backend", ["gymnax", "envpool", "gymnasium"])
def test_a_fall_terminates(backend):
    _, steps = play("CartPole-v1", 14, lambda step: 1, backend=backend)
    (end,) = steps.terminated[:, 0].nonzero()[0]
    assert abs(steps.observation[end, 0, 2]) > 0.2094
    assert not steps.truncated.any()
    assert (~steps.valid[:, 0]).nonzero()[0].tolist() == [end + 1]


@pytest.mark.parametrize("name", ["probes:Clock-v0", "device_probes:Clock-device"])
def test_discrete_observations_start_at_zero(name):
    first, steps = play(name, 6)
    assert [first[0], *steps.observation[:, 0]] == [0, 1, 2, 3, 4, 0, 1]
    assert steps.reward[:, 0].tolist() == [0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize("backend", ["gymnax", "envpool", "gymnasium"])
def test_an_environment_depends_on_its_own_seed_alone(backend):
    first, steps = play("CartPole-v1", 3, seeds=(7, 8, 9), backend=backend)
    alone, steps_alone = play("CartPole-v1", 3, seeds=(8,), backend=backend)
    assert len({row.tobytes() for row in first}) == 3
    np.testing.assert_allclose(first[1], alone[0], rtol=1e-6)
    np.testing.assert_allclose(steps.observation[:, 1], steps_alone.observation[:, 0], rtol=1e-5)
