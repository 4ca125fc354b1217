"""An environment's mistakes are named, and its spaces are read as they were meant."""

import contextlib
import random

import jax
import numpy as np
import pytest
from running import play

from shoal.agents import NetworkConfig, trpo
from shoal.agents.parts import Gaussian
from shoal.envs import Box, EnvConfig, InputError, RunError, make_env


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"step": "four"}, r"step.* 4 value.*\(observation, reward, terminated, truncated, info\)"),
        ({"step": "six"}, r"step.* 6 value.*Return five"),
        ({"step": "swapped"}, r"step.*\{'time': 1\} as truncated. Return True or False"),
        ({"step": "reward_late"}, r"step.* 0.5 as terminated"),
        ({"step": "no_reward"}, r"step.* None as reward. Return one number"),
        ({"step": "two_rewards"}, r"step.* shape \(2,\) as reward"),
        ({"reset": "bare"}, r"reset.* one value, an array of the shape \(2,\). Return two"),
        ({"reset": "nothing"}, r"reset.* one value, None"),
        ({"reset": "long"}, r"reset.* shape \(6,\). Return the shape \(2,\)"),
        ({"reset": "scalar"}, r"reset.* shape \(\). Return the shape \(2,\)"),
        ({"reset": "text"}, r"reset.* 'left' as its observation"),
        ({"space": "digit", "reset": "two"}, r"reset.* 2 in .* Discrete\(2\).* from 0 to 1"),
        ({"space": "digit", "reset": "half"}, r"reset.* 0.5 in its observation"),
        ({"space": "digits", "reset": "low"}, r" 4 in .* MultiDiscrete\(\[2, 3\], start=\[0, 5\]"),
        ({"space": "dict", "reset": "partial"}, r"the keys \['a'\].* the keys \['a', 'b'\]"),
        ({"space": "frame", "reset": "fractions"}, r"0.5 in .* uint8.* from 0 to 255"),
        ({"space": "frame", "reset": "transposed"}, r"shape \(3, 2\). Return the shape \(2, 3\)"),
    ],
)
def test_a_mistake_is_refused_with_the_call_what_came_back_and_what_to_return(kwargs, message):
    with pytest.raises(InputError, match=message):
        make_env(EnvConfig("quirks:Returns-v0", kwargs=kwargs))


def test_a_reset_that_takes_no_seed_is_shown_the_signature_it_needs():
    with pytest.raises(InputError, match=r"takes \(\).*reset\(self, \*, seed=None, options=None\)"):
        make_env(EnvConfig("quirks:Unseeded-v0"))


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"shown": 6}, r"reset_env.* 6 in its observation, outside Discrete\(6\)"),
        ({"shown": [0, 1]}, r"reset_env.* shape \(2,\). Return the shape \(\)"),
    ],
)
def test_a_device_environment_is_checked_too(kwargs, message):
    with pytest.raises(InputError, match=message):
        make_env(EnvConfig("device_probes:Shows-device", kwargs=kwargs))


def test_a_reward_a_flag_or_an_observation_of_one_element_may_have_any_shape():
    kwargs = {"space": "one", "reset": "scalar", "step": "arrays"}
    first, steps = play("quirks:Returns-v0", 2, kwargs=kwargs)
    assert first.tolist() == [[1], [1]] and steps.reward.tolist() == [[0.5, 0.5]] * 2
    assert not steps.finished.any()


@pytest.mark.parametrize("subprocesses", ["never", "always"])
def test_the_checks_stay_on_during_a_run(subprocesses):
    with pytest.raises(RunError, match=r"step.* 30 in its observation, outside Discrete\(30\)"):
        play("quirks:Drifts-v0", 40, seeds=[0], subprocesses=subprocesses)


@pytest.mark.parametrize(
    ("call", "named"),
    [("make", "the constructor"), ("reset", r"reset\(\)"), ("close", r"close\(\)")],
)
def test_a_hang_before_the_run_is_named(call, named):
    with pytest.raises(InputError, match=f"hung: {named} did not return within 0.2 s"):
        make_env(EnvConfig("quirks:Stuck-v0", kwargs={"call": call}, timeout=0.2))


def test_draws_from_the_global_generators_depend_on_the_environments_seed_alone():
    def seen(seeds, **settings):
        first, steps = play("quirks:Dice-v0", 6, seeds=seeds, **settings)
        return np.concatenate([first[None], steps.observation])

    pair = seen([7, 8])
    random.random()
    np.testing.assert_array_equal(seen([8], subprocesses="always")[:, 0], pair[:, 1])
    np.testing.assert_array_equal(seen([8])[:, 0], pair[:, 1])
    assert (pair[:, 0] != pair[:, 1]).all() and len(set(pair[:, 0, 2])) == 7


def test_an_environment_that_seeds_the_global_generators_gets_its_own_on_every_build():
    config = EnvConfig("quirks:ReseededDice-v0")
    seen = []
    for seeds in ([7], [7, 8]):
        make_env(config)
        seen.append(play(config.name, 6, seeds=seeds)[1].observation[:, 0])
    np.testing.assert_array_equal(*seen)


def test_opening_a_batch_seeds_the_global_generators():
    def draws(seed):
        env = make_env(EnvConfig("probes:Endless-v0", subprocesses="never"))
        with contextlib.closing(env.open([seed], 1)):
            return random.random(), np.random.random()  # noqa: NPY002

    assert draws(1) == draws(1) and not set(draws(1)) & set(draws(2))


def first_policy(high, **settings):
    env = make_env(EnvConfig("quirks:Wide-v0", kwargs={"high": high}, **settings))
    agent = trpo.make(env.observation_space, env.action_space, network=NetworkConfig(hidden=()))
    keys = jax.random.split(jax.random.key(0), 1)
    return agent.act(agent.init(keys[0]), (), np.zeros((1, 1)), keys)[1]


@pytest.mark.parametrize("high", [999_999.0, 1e6, 1e12, 1e25])
def test_real_action_bounds_are_used_however_wide(high):
    policy = first_policy(high)
    np.testing.assert_allclose(policy.mean, high / 2, rtol=1e-6)
    np.testing.assert_allclose(np.exp(policy.log_std), high / 2 * np.exp(-0.5), rtol=1e-4)
    curved = policy.fisher_product(Gaussian(policy.mean, policy.log_std)).mean
    np.testing.assert_allclose(curved * policy.mean, np.e, rtol=1e-4)


@pytest.mark.parametrize("high", [np.inf, 1e30, 3.4e38, 1.7e308, 2.0**31 - 1, 2.0**63 - 1])
def test_stand_ins_for_infinity_are_not(high):
    assert first_policy(high).mean == 0


@pytest.mark.parametrize(
    ("shape", "channels", "size"),
    [
        ((6, 7, 17), "auto", (6, 7)),
        ((6, 7, 17), "first", (7, 17)),
        ((17, 6, 7), "first", (6, 7)),
        ((17, 8, 8), "auto", (8, 8)),
        ((8, 8, 17), "auto", (8, 8)),
        ((3, 6, 7), "auto", (6, 7)),
        ((12, 24, 32), "auto", (24, 32)),
        ((21, 16, 3), "auto", (21, 16)),
        ((2, 9, 8, 3), "auto", (9, 8)),
        ((2, 3, 9, 8), "auto", (9, 8)),
    ],
)
def test_a_setting_decides_where_channels_are_and_a_guess_is_told(shape, channels, size, caplog):
    caplog.set_level("INFO", "shoal")
    config = EnvConfig("quirks:Pictures-v0", kwargs={"shape": shape}, channels=channels)
    assert make_env(config).observation_space.image_size == size
    assert ("read as {} x {} images".format(*size) in caplog.text) == (channels == "auto")


@pytest.mark.parametrize("first", [False, True])
def test_a_stack_of_frames_is_one_image_with_the_frames_as_channels(first):
    rng, keys = np.random.default_rng(0), jax.random.split(jax.random.key(0), 4)
    stacks = rng.integers(256, size=(4, 2, 6, 7, 3), dtype=np.uint8)
    folded = np.concatenate([stacks[:, 0], stacks[:, 1]], axis=-1)
    stacks = np.moveaxis(stacks, -1, 2) if first else stacks
    kwargs = {"shape": stacks.shape[1:], "dtype": "uint8"}
    env = make_env(EnvConfig("quirks:Pictures-v0", kwargs=kwargs))

    def logits(space, observations):
        agent = trpo.make(space, env.action_space)
        return agent.act(agent.init(keys[0]), (), observations, keys)[1].logits

    expected = logits(Box((6, 7, 6), frames=True, layout="channels_last"), folded)
    np.testing.assert_array_equal(logits(env.observation_space, stacks), expected)
