import dataclasses
import math

import jax
import pytest
from running import learn

from shoal.configs import resolve
from shoal.envs import EnvConfig

CARTPOLE = EnvConfig("CartPole-v1")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("trpo", {}),
        pytest.param("trpo", {"minibatches": 2}, marks=pytest.mark.slow),
        ("ppo", {"stop_kl": 1e-9}),
        pytest.param("ppo", {}, marks=pytest.mark.slow),
        pytest.param("dqn", {"replay_start": 0, "minibatches": 3}, marks=pytest.mark.slow),
    ],
)
def test_the_logged_traffic_is_that_of_the_all_reduces_that_ran(monkeypatch, name, settings):
    sizes, psum = [], jax.lax.psum

    def spy(values, axis_name):
        jax.debug.callback(lambda values: sizes.append(values.nbytes), values)
        return psum(values, axis_name)

    monkeypatch.setattr(jax.lax, "psum", spy)
    _, (iteration,) = learn(CARTPOLE, 1, devices=2, name=name, **settings)
    jax.effects_barrier()
    logged = iteration.diagnostics
    assert (2 * logged["all_reduces"], 2 * logged["all_reduce_bytes"]) == (len(sizes), sum(sizes))
    if name == "trpo" and not settings:
        assert logged["all_reduces"] == 4 + logged["cg_steps"] + logged["backtracks"] + 1 + 5 * 4


def test_the_cluster_preset_cannot_take_more_than_10_all_reduces():
    h = resolve({"env": "CartPole-v1"}, preset="cluster").agent
    rounds = math.ceil((h.max_backtracks + 1) / h.lengths_at_once)
    assert h.critic_method == "gauss_newton" and 4 + h.cg_steps + rounds <= 10


def test_an_update_of_the_mujoco_preset_takes_10_all_reduces():
    """test_placement.py finds each of them in the compiled program."""
    settings = dataclasses.asdict(resolve({"env": "Hopper-v5"}, preset="mujoco").agent)
    _, iterations = learn(EnvConfig("Hopper-v5"), 3, devices=2, **settings)
    assert [iteration.diagnostics["all_reduces"] for iteration in iterations] == [10, 10, 10]
