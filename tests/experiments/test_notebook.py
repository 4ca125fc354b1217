"""What is defined in a notebook and nowhere else."""

import flax.linen as nn
import gymnasium
import jax
import numpy as np
import probes
import pytest

from shoal.configs import resolve
from shoal.envs import InputError
from shoal.experiments import evaluate, load, sweep, train
from shoal.experiments.experiment import known_only_here

QUICK = {"agent": "a2c", "agent.learning_rate": 0.03, "eval.every": 0, "quiet": True}


def test_a_passed_network_and_environment_are_swept_resumed_and_loaded(tmp_path):
    gymnasium.register("InNotebook-v0", lambda: probes.Match(length=1))
    network, settings = nn.Sequential([nn.Dense(8), nn.tanh]), QUICK | {"env": "InNotebook-v0"}
    best = sweep(**settings, network=network, steps=3000, out=tmp_path).best
    seen = []
    resumed = train(resume=best, network=network, steps=3500, callback=seen.append, quiet=True)
    assert seen and seen == resumed.metrics[-len(seen) :]
    with pytest.raises(ZeroDivisionError):
        train(resume=best, network=network, steps="1M", callback=lambda _: 1 / 0, quiet=True)
    assert '"stopped"' in (best / "summary.json").read_text()
    with pytest.raises(InputError, match="Pass it again"):
        evaluate(best)
    with pytest.raises(InputError, match="network is defined only in this one"):
        train(**settings, network=network, processes=2)

    # Near 1000, so it needs its normaliser; and the environment numbers its actions from -1.
    policy, observations = load(best, network=network), np.array([[999.5], [1000.5]])
    assert jax.jit(jax.vmap(policy))(observations)[0].tolist() == [-1, 0]
    assert policy(observations[0], key=jax.random.key(0))[0] == -1
    with pytest.raises(InputError, match="vmap"):
        policy(observations)


def test_only_what_a_config_gives_back_unchanged_goes_into_one():
    def recorded(module):
        return resolve({"env": "CartPole-v1", "network": module}).network.module

    assert recorded(nn.Dense(3)) == "flax.linen.linear:Dense"
    assert isinstance(recorded(nn.Dense(np.array(3))), nn.Dense)
    gymnasium.register("Short-v0", gymnasium.spec("CartPole-v1").entry_point)
    assert known_only_here(resolve({"env": "Short-v0"})) == "environment"
    for backend in ("gymnax", "envpool", "gymnasium"):
        assert not known_only_here(resolve({"env": "CartPole-v1", "env.backend": backend}))
    with pytest.raises(InputError, match="do not fit a config"):
        resolve({"env": "CartPole-v1", "env.kwargs.grid": np.full((90, 90), np.pi)})


@pytest.mark.slow
def test_a_loaded_policy_remembers(tmp_path):
    import gymnax

    env = {"name": "MemoryChain-bsuite", "kwargs": {"memory_length": 5}}
    run = train(agent="ppo", env=env, network={"memory": "gru"}, steps="50k", out=tmp_path)
    policy, (env, params) = load(run.folder), gymnax.make(env["name"])

    def play(key):
        (observation, state), carry, total = env.reset(key, params), policy.initial_carry, 0
        for _ in range(6):
            action, carry = policy(observation, carry)
            observation, state, reward, *_ = env.step(key, state, action, params)
            total += reward
        return total

    assert jax.vmap(play)(jax.random.split(jax.random.key(0), 20)).tolist() == [1] * 20
