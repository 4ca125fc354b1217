import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shoal.agents.parts.returns import generalized_advantages, returns_so_far, vtrace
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


def random_rows(seed):
    rng = np.random.default_rng(seed)
    reward, value, log_ratio = rng.normal(size=16), rng.normal(size=17), rng.normal(size=16)
    terminated, truncated, invalid = rng.random((3, 16)) < 0.15
    return trajectory(reward, terminated, truncated, ~invalid), value, log_ratio


def rest_of_episode(rows, start):
    for t in range(start, 16):
        if not rows.valid[t]:
            return
        yield t
        if rows.terminated[t] or rows.truncated[t]:
            return


@given(st.integers(0, 2**32 - 1), *[st.floats(0, 1, width=32)] * 2, *[st.floats(0.5, 2)] * 2)
def test_vtrace_matches_the_papers_sum(seed, gamma, trace_lambda, max_rho, max_c):
    rows, value, log_ratio = random_rows(seed)
    rho, c = np.minimum(np.exp(log_ratio), max_rho), np.minimum(np.exp(log_ratio), max_c)
    targets, advantages = value.copy(), np.zeros(16)
    for start in reversed(range(16)):
        trace, episode = 1.0, list(rest_of_episode(rows, start))
        for t in episode:
            following = 0 if rows.terminated[t] else value[t + 1]
            targets[start] += trace * rho[t] * (rows.reward[t] + gamma * following - value[t])
            trace *= gamma * trace_lambda * c[t]
        if episode:
            following = 0 if rows.terminated[start] else value[start + 1]
            if len(episode) > 1:
                following = trace_lambda * targets[start + 1] + (1 - trace_lambda) * following
            advantages[start] = rho[start] * (rows.reward[start] + gamma * following - value[start])
    actual = jax.jit(vtrace)(rows, value, log_ratio, gamma, trace_lambda, max_rho, max_c)
    np.testing.assert_allclose(actual, [targets[:-1], advantages], rtol=1e-4, atol=1e-4)


@given(st.integers(0, 2**32 - 1), st.floats(0, 1, width=32))
def test_on_policy_vtrace_is_the_n_step_return(seed, gamma):
    rows, value, log_ratio = random_rows(seed)
    targets, advantages = jax.jit(vtrace)(rows, value, 0 * log_ratio, gamma)
    for start in np.flatnonzero(rows.valid):
        *_, last = episode = list(rest_of_episode(rows, start))
        expected = sum(gamma ** (t - start) * rows.reward[t] for t in episode)
        expected += 0 if rows.terminated[last] else gamma ** len(episode) * value[last + 1]
        actual = targets[start], advantages[start] + value[start]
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
    np.testing.assert_allclose(returns_so_far(rows, 0.5)[0], [1, 1.5, 0, 1])


def test_returns_so_far_go_on_from_the_rollout_before_and_through_padding():
    rows = trajectory([1, 2, 9, 9], [0] * 4, [0] * 4, [1, 1, 0, 0])._replace(first_return=4.0)
    returns, last = returns_so_far(rows, 0.5)
    assert (returns.tolist(), last) == ([3, 3.5, 0, 0], 3.5)
