import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shoal.agents.parts.returns import generalized_advantages, returns_so_far
from shoal.envs import Trajectory


def trajectory(reward, terminated, truncated, valid):
    flags = (np.asarray(flag, bool) for flag in (terminated, truncated, valid))
    return Trajectory(None, None, np.asarray(reward, np.float32), *flags, None, None)


@given(st.integers(0, 2**32 - 1), st.floats(0, 1, width=32), st.floats(0, 1, width=32))
def test_advantages_match_the_defining_sum(seed, gamma, gae_lambda):
    rng = np.random.default_rng(seed)
    reward, value = rng.normal(size=16), rng.normal(size=17)
    terminated, truncated, invalid = rng.random((3, 16)) < 0.15
    expected = np.zeros(16)
    for start in range(16):
        for t in range(start, 16):
            if invalid[t]:
                break
            error = reward[t] + (0 if terminated[t] else gamma * value[t + 1]) - value[t]
            expected[start] += (gamma * gae_lambda) ** (t - start) * error
            if terminated[t] or truncated[t]:
                break
    rows = trajectory(reward, terminated, truncated, ~invalid)
    actual = jax.jit(generalized_advantages)(rows, value, gamma, gae_lambda)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_a_truncation_bootstraps_from_its_own_episode():
    rows = trajectory([1, 0, 1], [0, 0, 0], [1, 0, 0], [1, 0, 1])
    advantage = generalized_advantages(rows, np.array([2.0, 4, 1000, 0]), 0.5, 1.0)
    np.testing.assert_allclose(advantage, [1 + 0.5 * 4 - 2, 0, 1 - 1000])


def test_a_reward_on_the_last_row_counts():
    rows = trajectory([0, 0, 8], [0, 0, 1], [0, 0, 0], [1, 1, 1])
    advantage = generalized_advantages(rows, np.array([0.0, 0, 0, 99]), 0.5, 1.0)
    np.testing.assert_allclose(advantage, [2, 4, 8])


def test_returns_so_far_start_again_with_each_episode():
    rows = trajectory([1, 1, 7, 1], [0, 1, 0, 0], [0, 0, 0, 0], [1, 1, 0, 1])
    np.testing.assert_allclose(returns_so_far(rows, 0.5), [1, 1.5, 0, 1])
