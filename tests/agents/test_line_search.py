import jax.numpy as jnp
import numpy as np
import pytest

from shoal.agents.parts.line_search import backtracking_line_searches


def search(gain_and_kl, params=0.0, step=1.0):
    params, step = {"": jnp.array(params)}, {"": jnp.array(step)}
    searches, _ = backtracking_line_searches(
        lambda x: {"": gain_and_kl(x[""])}, params, step, 0.1, 0.5, 5
    )
    return searches[""]


def test_shrinks_for_kl_even_though_the_step_gains():
    result = search(lambda x: (x, x**2))
    assert tuple(result) == (0.25, 0.25, 0.25, 0.0625, 2)


def test_shrinks_for_gain_even_though_kl_is_small():
    assert search(lambda x: (x * (0.2 - x), 0 * x)).params == 0.125


@pytest.mark.parametrize(("gain", "kl"), [(-1, 0), (1, 1), (np.nan, 0), (1, np.nan), (np.inf, 0)])
@pytest.mark.parametrize("step", [1.0, np.nan])
def test_failure_returns_the_parameters_bit_for_bit(gain, kl, step):
    result = search(lambda x: (jnp.float32(gain), jnp.float32(kl)), 0.123, step)
    assert result.params == np.float32(0.123)
    assert (result.backtracks, result.kl, result.gain, result.fraction) == (6, 0, 0, 0)


@pytest.mark.parametrize(("at_once", "rounds"), [(1, 6), (2, 3), (4, 2), (9, 1)])
def test_lengths_tried_at_once_and_side_by_side_give_the_steps_of_lone_searches(at_once, rounds):
    problems = {
        "whole": lambda x: (x, 0 * x),
        "kl": lambda x: (x, x**2),
        "gain": lambda x: (x * (0.2 - x), 0 * x),
        "one backtrack too many": lambda x: (x * (0.02 - x), 0 * x),
    }
    searches, made = backtracking_line_searches(
        lambda candidates: {name: problems[name](x) for name, x in candidates.items()},
        dict.fromkeys(problems, jnp.array(0.0)),
        dict.fromkeys(problems, jnp.array(1.0)),
        *(0.1, 0.5, 5, at_once),
    )
    assert [searches[name].params for name in problems] == [1, 0.25, 0.125, 0]
    assert searches == {name: search(problem) for name, problem in problems.items()}
    assert made == rounds
