import math
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, PartitionSpec

from shoal.agents.parts import DirectAxis, all_gather, all_sum, direct_exchanges, direct_sums
from shoal.launch.cluster import LOOPBACK, free_address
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


@pytest.mark.parametrize(("length", "exchanges"), [(7, 2), (50_001, 3), (100_001, 4)])
def test_two_levels_give_the_plain_sum_in_the_exchanges_that_are_forecast(
    monkeypatch, length, exchanges
):
    monkeypatch.setattr(direct_sums, "_LARGEST_GROUP", 2)
    values = np.random.default_rng(0).normal(size=(4, length)).astype("f")
    program = on_shards(lambda own: all_sum(own, DirectAxis("shards")), 4)
    sums = np.asarray(program(values))
    np.testing.assert_allclose(sums[0], values.sum(axis=0, dtype=float), atol=1e-5)
    assert (sums == sums[0]).all()
    made = program.lower(values).as_text().count("stablehlo.all_to_all")
    assert made == len(direct_exchanges(4, 4 * length)) == exchanges


def test_two_levels_gather_in_the_order_of_the_shards(monkeypatch):
    monkeypatch.setattr(direct_sums, "_LARGEST_GROUP", 2)
    gathered = on_shards(lambda own: all_gather(own[0], DirectAxis("shards"))[None], 4)
    assert gathered(np.arange(4)).tolist() == [[0, 1, 2, 3]] * 4


def test_a_shards_messages_grow_with_the_logarithm_of_their_number():
    assert all(math.prod(direct_sums.levels(shards)) == shards for shards in range(1, 1100))
    messages = {n: sum(e.peers for e in direct_exchanges(n, 64)) for n in (8, 16, 96, 128, 1024)}
    assert messages[8] == 7 and messages[16] == 6
    assert all(count <= 7 / 3 * math.log2(shards) for shards, count in messages.items())


RANK = """
import sys
import jax, numpy as np
from jax.sharding import NamedSharding
from shoal.agents.parts import all_sum
from shoal.launch.cluster import Address, ClusterConfig, Membership, joined
from shoal.launch.layout import Layout
from shoal.launch.mesh import along, axis_for_sums, make_mesh, place

folder, address, rank = sys.argv[1:]
membership = Membership(Address.parse(address), int(rank), 16)
with joined(membership, 1, ClusterConfig(), lambda: False) as group:
    group.connect(mesh := make_mesh(1, 16))
    program = Layout(mesh).program(lambda own: all_sum(own[0], axis_for_sums(mesh)), 0, None)
    sums = {
        name: program(place(rows, NamedSharding(mesh, along(0)))).addressable_data(0)
        for name, rows in np.load(f"{folder}/values.npz").items()
    }
    np.savez(f"{folder}/{rank}.npz", ranks=group.exchange(int(rank)), **sums)
"""


@pytest.mark.slow
def test_sixteen_processes_get_the_plain_sum(tmp_path):
    rng = np.random.default_rng(0)
    values = {str(n): rng.normal(size=(16, n)).astype("f") for n in (3, 20_001, 300_001)}
    np.savez(tmp_path / "values.npz", **values)
    command = [sys.executable, "-c", RANK, str(tmp_path), str(free_address(LOOPBACK))]
    ranks = [subprocess.Popen([*command, str(rank)], cwd=tmp_path) for rank in range(16)]
    try:
        assert [rank.wait(300) for rank in ranks] == [0] * 16
    finally:
        for rank in ranks:
            rank.kill()
    first, *others = (dict(np.load(tmp_path / f"{rank}.npz")) for rank in range(16))
    assert first["ranks"].tolist() == list(range(16))
    for name, rows in values.items():
        np.testing.assert_allclose(first[name], rows.sum(axis=0, dtype=float), atol=1e-5)
        assert all((other[name] == first[name]).all() for other in others)
