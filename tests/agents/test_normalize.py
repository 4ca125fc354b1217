import jax.numpy as jnp
import numpy as np
from batches import sharded

from shoal.agents.parts.normalize import Moments, moments, observation_encoder
from shoal.envs import Box


def test_running_moments_far_from_zero_match_numpy_on_the_valid_rows():
    rng = np.random.default_rng(0)
    rows, valid = rng.normal(1000, 0.1, (3, 50, 2)).astype(np.float32), rng.random((3, 50)) < 0.7
    rows[~valid] = -5
    running = Moments.initial((2,))
    for batch, mask in zip(rows, valid, strict=True):
        running = running.merge(moments(jnp.array(batch), jnp.array(mask, float), None, 16))
    assert running.rows == valid.sum()
    np.testing.assert_allclose(running.mean, rows[valid].mean(0, dtype=float), rtol=1e-6)
    np.testing.assert_allclose(running.variance, rows[valid].var(0, dtype=float), rtol=1e-3)


def test_frames_are_normalised_per_pixel_with_a_floor_and_a_clip():
    running = Moments(jnp.array(9.0), jnp.array([[10.0, 10, 100]]), jnp.array([[0.0, 0, 400]]))
    encode = observation_encoder(Box((1, 3), frames=True), running, clip=True)
    np.testing.assert_allclose(
        encode(jnp.array([[[14, 255, 60]]], jnp.uint8)), [[[1, 5, -2]]], 1e-6
    )


def test_moments_of_unequal_shards_match_numpy_in_float32():
    rng = np.random.default_rng(0)
    rows = {
        "far": rng.normal(1e4, 0.1, (40, 2)).astype(np.float32) + np.arange(40)[:, None] // 10,
        "frames": rng.integers(200, 256, (40, 3), dtype=np.uint8),
    }
    valid = rng.random(40) < np.repeat([1, 0.5, 0, 0.2], 10)

    def function(_, data, axis_name):
        return moments(*data, axis_name)

    found = sharded("shard_map", 4, function, (0, 0))((), (rows, valid.astype(np.float32)))
    for name, values in rows.items():
        assert found[name].rows == valid.sum()
        np.testing.assert_allclose(found[name].mean, values[valid].mean(0, dtype=float), rtol=1e-6)
        np.testing.assert_allclose(found[name].variance, values[valid].var(0, dtype=float), 3e-3)
