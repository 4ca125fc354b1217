import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, PartitionSpec

from shoal.agents.parts import DirectAxis, all_sum
from shoal.launch.profiling.traffic import traffic_of


def on_shards(function, shards):
    mesh, split = Mesh(jax.devices("cpu")[:shards], ("shards",)), PartitionSpec("shards")
    return jax.jit(
        jax.shard_map(function, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
    )


@pytest.mark.parametrize("shards", [2, 3, 4])
@pytest.mark.parametrize(("length", "exchanges"), [(1, 1), (1000, 1), (100_003, 2)])
def test_a_direct_sum_is_the_plain_one_and_alike_on_every_shard(shards, length, exchanges):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(shards, length)) * 10.0 ** np.arange(shards)[:, None]).astype("f")
    program = on_shards(lambda own: all_sum(own, DirectAxis("shards")), shards)
    sums = np.asarray(program(values))
    np.testing.assert_allclose(sums[0], values.sum(axis=0, dtype=float), atol=1e-3)
    assert (sums == sums[0]).all()
    traced = program.trace(values)
    text = traced.lower().as_text()
    assert (text.count("stablehlo.all_to_all"), text.count("stablehlo.all_reduce")) == (
        exchanges,
        0,
    )
    assert traffic_of(traced.jaxpr.eqns, {}) == (1, 4 * length)


def test_a_direct_sum_of_integers_is_exact_and_keeps_their_type(x64):
    values = np.array([[2**31 - 2, -(2**31)], [1, 0]], np.int32)
    sums = on_shards(lambda own: all_sum(own, DirectAxis("shards")), 2)(values)
    assert sums.dtype == jnp.int32 and sums.tolist() == [[2**31 - 1, -(2**31)]] * 2


def test_vmapped_direct_sums_share_their_exchange():
    """The line search counts on this, to try several lengths in one round trip."""
    values = np.arange(24, dtype=np.float32).reshape(4, 3, 2)
    program = on_shards(jax.vmap(lambda own: all_sum(own, DirectAxis("shards")), 1, 1), 4)
    np.testing.assert_array_equal(program(values), [values.sum(axis=0)] * 4)
    assert program.lower(values).as_text().count("stablehlo.all_to_all") == 1
