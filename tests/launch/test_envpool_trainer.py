"""`make_trainer` on a simulator outside JAX."""

import gc
import weakref

import jax
import numpy as np
import pytest
from batches import assert_close
from running import QUICK

from shoal.agents import a2c
from shoal.configs import resolve
from shoal.envs import EnvConfig, InputError, make_env
from shoal.experiments import train
from shoal.experiments.experiment import Experiment
from shoal.launch import make_trainer

SLOW = pytest.mark.slow


def small_trainer(**options):
    env = make_env(EnvConfig("CartPole-v1", "envpool"))
    agent = a2c.make(env.observation_space, env.action_space)
    return make_trainer(agent, env, num_envs=2, **options)


@pytest.mark.parametrize(
    "task",
    [
        {"env": "Hopper-v5"},
        {"env": "Hopper-v5", "env.sum_info": ["x_velocity"]},
        pytest.param({"env": "Breakout-v5", "env.frame_size": 16, "steps": 1500}, marks=SLOW),
        pytest.param({"env": "Hopper-v5", "agent": "ppo", "network.memory": "gru"}, marks=SLOW),
    ],
)
def test_one_program_trains_as_the_command_does(task, tmp_path):
    settings = QUICK | {"steps": 400, "network.torso": "mlp", "actors.count": 1} | task
    rows = train(**settings, preset="none", devices=1, out=tmp_path).metrics
    del settings["quiet"]
    config, agent, env = Experiment.build(resolve(settings, preset="none"))
    trainer = make_trainer(agent, env, num_envs=4, steps=config.steps)
    run, metrics = jax.jit(lambda: trainer.advance(trainer.init(0), len(rows) + 2))()
    assert metrics["updated"].tolist() == [True] * len(rows) + [False] * 2
    logged = ["step", "entropy", "episode_return"] + ["info/x_velocity"] * ("Hopper" in task["env"])
    for name in logged:
        expected = np.array([row.get(name) for row in rows], float)
        np.testing.assert_allclose(metrics[name][: len(rows)], expected, 2e-3, err_msg=name)
    assert rows[-1]["episode_return"] is not None and not run.active


def test_calls_go_on_from_each_other_and_an_older_state_is_refused():
    trainer = small_trainer()
    advance = jax.jit(trainer.advance, static_argnums=1)
    older, _ = advance(trainer.init(3), 2)
    newer, _ = advance(older, 2)
    with pytest.raises(Exception, match="cannot go back"):
        jax.block_until_ready(advance(older, 2))
    with pytest.raises(InputError):
        trainer.init(0, misspelt=1.0)
    latest, _ = advance(newer, 2)
    pool = weakref.ref(latest.actors.env[0]._batch)
    whole, _ = advance(trainer.init(3), 6)
    assert_close(latest.agent, whole.agent, 1e-6)
    with pytest.raises(Exception, match="closed"):
        jax.block_until_ready(advance(latest, 2))
    gc.collect()
    assert pool() is None
    trainer.close()
    returns = trainer.evaluate(whole, 0, episodes=3)
    assert returns.shape == (3,) and (returns > 5).all()
    assert np.isnan(trainer.evaluate(whole, 0, episodes=3, max_steps=2)).all()


def test_what_a_simulator_cannot_do_is_refused():
    trainer = small_trainer()
    for misuse in (
        lambda: jax.vmap(trainer.init)(np.arange(2)),
        lambda: jax.vmap(lambda g: trainer.advance(trainer.init(0, gamma=g), 1))(np.ones(2)),
        lambda: jax.vmap(lambda _: trainer.init(0, "i"), axis_name="i")(np.ones(2)),
        lambda: jax.jit(trainer.evaluate)(trainer.init(0), 0),
    ):
        with pytest.raises(InputError):
            misuse()
