from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import optax
import pytest
from batches import assert_close, small_agent
from jax.flatten_util import ravel_pytree

from shoal.agents import AgentState, a3c
from shoal.agents.parts.gradients.descent import optimizer_rule
from shoal.envs import nameless_file
from shoal.launch.hogwild import optimizer
from shoal.launch.hogwild.optimizer import InPlaceOptimizer, norm_of
from shoal.launch.hogwild.shared_memory import attach, write


@pytest.mark.parametrize(
    ("settings", "reference"),
    [
        ({}, optax.rmsprop(0.01, 0.99, 0.1, eps_in_sqrt=True)),
        (
            {"epsilon_in_root": False},
            optax.rmsprop(0.01, 0.99, 0.1, eps_in_sqrt=False, bias_correction=True),
        ),
        ({"optimizer": "adam"}, optax.adam(0.01, eps=0.1)),
    ],
)
def test_two_views_of_the_memory_take_optaxs_steps_in_turn(x64, monkeypatch, settings, reference):
    monkeypatch.setattr(optimizer, "_BLOCK", 10)
    reference = optax.chain(optax.clip_by_global_norm(10), reference)
    _, state = small_agent(name="a3c", epsilon=0.1, max_gradient_norm=10.0, **settings)
    with nameless_file() as file:
        views = [attach(file.fileno(), state, 2).state for _ in range(2)]
    write(views[0], state)
    optimizers = [InPlaceOptimizer(optimizer_rule(v), v.params, v.optimizer) for v in views]
    (params, unravel), rng = ravel_pytree(state.params), np.random.default_rng(0)
    moments = reference.init(params)
    for step in range(20):
        gradient = rng.normal(size=len(params))
        optimizers[step % 2].apply(unravel(gradient), norm_of(gradient), 0.01)
        change, moments = reference.update(gradient, moments)
        params += change
    assert_close(ravel_pytree(views[0].params)[0], params, 1e-12)


@pytest.mark.parametrize("name", ["rmsprop", "adam"])
def test_a_long_race_of_eight_writers_stays_finite(name):
    # NumPy releases the interpreter's lock on arrays this long, so the threads really do race.
    params = np.zeros(20_000, np.float32)
    moments = (optax.scale_by_adam() if name == "adam" else optax.scale_by_rms()).init(params)
    state = AgentState(*[None] * 3, a3c.Hyperparameters(optimizer=name), None, None)
    moments, rule = jax.tree.map(np.array, moments), optimizer_rule(state)

    def race(seed):
        rng, writer = np.random.default_rng(seed), InPlaceOptimizer(rule, params, moments)
        # Nearly constant gradients are those whose variance a race would take below zero.
        gradient = rng.normal(1, 1e-3, len(params)).astype(np.float32)
        for _ in range(1500):
            writer.apply(gradient * 10.0 ** int(rng.choice([0, 0, 0, -12, 3])), 0.0, 1e-3)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(race, range(8)))
    assert np.isfinite(params).all() and (params < -1).all()
    assert np.isfinite(moments.nu).all() and (moments.nu > 0).all()
