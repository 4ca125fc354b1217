"""Time Shoal's direct all-reduce against JAX's ring, between CPU processes.

Start this script once for each rank. On several machines, give each the same --coordinator.
Rank 0 prints the median times.
"""

import argparse
import functools
import statistics
import time

import jax
import jax.numpy as jnp

from shoal.agents.parts import DirectAxis, all_sum
from shoal.launch.cluster.addresses import LOOPBACK, Address
from shoal.launch.cluster.config import ClusterConfig
from shoal.launch.cluster.joining import Membership, joined
from shoal.launch.stopping import never

AXIS = "ranks"
METHODS = {"direct": DirectAxis(AXIS), "ring": AXIS}
"""The axis name of each method. Given a plain string, `all_sum` calls JAX's `psum`."""
SIZES_IN_BYTES = (64, 40_000, 200_000)
ALL_REDUCES_PER_CALL = 20
"""A call makes several all-reduces, as an update does, so that dispatch counts for little."""


@functools.partial(jax.jit, static_argnums=(0, 1))
def all_reduce_repeatedly(method: str, size_in_bytes: int) -> jax.Array:
    def on_each_rank() -> jax.Array:
        def average(_: int, vector: jax.Array) -> jax.Array:
            return all_sum(vector, METHODS[method]) / jax.device_count()

        vector = jnp.full(size_in_bytes // 4, jax.lax.axis_index(AXIS), jnp.float32)
        return jax.lax.fori_loop(0, ALL_REDUCES_PER_CALL, average, vector)

    mesh = jax.sharding.Mesh(jax.devices(), AXIS)
    return jax.shard_map(on_each_rank, mesh=mesh, in_specs=(), out_specs=jax.P(), check_vma=False)()


def milliseconds_per_all_reduce(method: str, size_in_bytes: int) -> float:
    start = time.perf_counter()
    all_reduce_repeatedly(method, size_in_bytes).block_until_ready()
    return 1000 * (time.perf_counter() - start) / ALL_REDUCES_PER_CALL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rank", type=int, required=True, help="this process's number, from 0")
    parser.add_argument("--processes", type=int, default=2, help="the number of ranks")
    parser.add_argument(
        "--coordinator",
        type=Address.parse,
        default=Address(LOOPBACK, 29500),
        help="rank 0's host and a free port there, as HOST:PORT",
    )
    parser.add_argument("--rounds", type=int, default=7, help="how often to time each method")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    membership = Membership(options.coordinator, options.rank, options.processes)
    with joined(membership, devices=1, config=ClusterConfig(), stop=never):
        for size in SIZES_IN_BYTES:
            # The methods take turns. The first round compiles them, and is left out.
            rounds = [
                {method: milliseconds_per_all_reduce(method, size) for method in METHODS}
                for _ in range(1 + options.rounds)
            ][1:]
            if options.rank == 0:
                for method in METHODS:
                    median = statistics.median(times[method] for times in rounds)
                    print(f"{size:,} bytes, {method}: {median:.2f} ms", flush=True)


if __name__ == "__main__":
    main()
