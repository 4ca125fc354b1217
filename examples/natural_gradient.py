"""TRPO's solver without RL: a classifier fitted by natural gradient. `python natural_gradient.py`

The features' scales differ a hundredfold. That stalls plain gradient descent at any one step size,
and makes no difference to the natural gradient.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shoal.agents import conjugate_gradient, fisher_vector_product
from shoal.agents.parts import Categorical

rng = np.random.default_rng(0)
plain = rng.normal(size=(2000, 8))
labels = (plain @ rng.normal(size=(8, 3)) + rng.gumbel(size=(2000, 3))).argmax(axis=1)
inputs = jnp.asarray(plain * np.geomspace(0.1, 10, 8))


def model(weights: jax.Array, rows: jax.Array) -> Categorical:
    return Categorical(rows @ weights)


def loss(weights: jax.Array) -> jax.Array:
    return -model(weights, inputs).log_prob(labels).mean()


def natural_step(weights: jax.Array) -> jax.Array:
    product = fisher_vector_product(model, weights, inputs, damping=1e-5)
    return weights - conjugate_gradient(product, jax.grad(loss)(weights), max_steps=50).x


def fitted(step: Any, steps: int) -> jax.Array:
    """The loss after so many steps."""
    return loss(jax.lax.fori_loop(0, steps, lambda _, weights: step(weights), jnp.zeros((8, 3))))


def main() -> tuple[float, float]:
    natural = float(fitted(natural_step, 10))
    at_each_rate = jax.vmap(lambda rate: fitted(lambda w: w - rate * jax.grad(loss)(w), 500))
    descent = float(jnp.nanmin(at_each_rate(jnp.geomspace(1e-3, 1, 10))))
    print(f"10 natural steps: loss {natural:.4f}. 500 plain ones, at the best rate: {descent:.4f}.")
    return natural, descent


if __name__ == "__main__":
    main()
