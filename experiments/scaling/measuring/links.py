"""What an all-reduce costs. Run as a module, this is one side of a measurement."""

import contextlib
import json
import math
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Literal, NamedTuple

from ....agents.parts import direct_exchanges
from ....envs import RunError, die_with_parent
from ....launch import Stop, Stopped, make_mesh
from ....launch.cluster import (
    LAUNCHER_VARIABLE,
    LOOPBACK,
    Address,
    ClusterConfig,
    Membership,
    free_address,
    joined,
)
from ....launch.profiling import all_reduce_amid_work, all_reduce_timer
from .pinning import pinned

AllReduceAlgorithm = Literal["direct", "ring", "tree"]
"""Between CPU processes, Shoal's is direct."""
_LARGE = 4_000_000


class Link(NamedTuple):
    latency: float
    """Seconds for one message, one way."""
    bandwidth: float
    """Bytes per second."""
    algorithm: AllReduceAlgorithm = "ring"
    overhead: float = 0.0
    """The seconds that an exchange takes longer for each peer after the first."""

    def seconds(self, shards: int, count: float, size: float) -> float:
        """For `count` all-reduces of `size` bytes in all."""
        if shards == 1:
            return 0.0
        if self.algorithm == "direct":
            exchanges = direct_exchanges(shards, size / max(count, 1))
            peers = [each.peers for each in exchanges]
            sent = max(count, 1) * sum(each.peers * each.size for each in exchanges)
        else:
            hops = shards - 1 if self.algorithm == "ring" else math.ceil(math.log2(shards))
            peers, sent = 2 * hops * [1], 2 * (shards - 1) / shards * size
        # An exchange is a round trip, as gloo's sender waits to hear that the receiver is ready.
        first_peer = max(2 * self.latency, self.overhead)
        waits = len(peers) * first_peer + (sum(peers) - len(peers)) * self.overhead
        return count * waits + sent / self.bandwidth


def measure_link(processes: int, cores: list[int], stop: Stop) -> Link:
    """Between two shards: the devices of one process, or two processes on loopback."""
    with tempfile.TemporaryDirectory(prefix="shoal-") as scratch, contextlib.ExitStack() as sides:
        result, log = Path(scratch, "result"), Path(scratch, "log")
        command = ["-P", "-m", __name__, str(result), str(free_address(LOOPBACK)), str(processes)]
        started = [
            sides.enter_context(pinned([*command, str(rank)], cores[:2], log))
            for rank in range(processes)
        ]
        while not result.exists():
            if stop():
                raise Stopped
            if any(side.poll() for side in started):
                raise RunError(f"all-reduces could not be timed: {log.read_text()[-300:]}")
            time.sleep(0.05)
        amid_work, large, back_to_back = json.loads(result.read_text())
    bandwidth = _LARGE / max(large - amid_work, large / 10, 1e-6)
    if processes == 1:  # Between two shards, a tree has two exchanges.
        return Link(amid_work / 4, bandwidth, "tree")
    return Link(amid_work / 2, bandwidth, "direct", overhead=back_to_back)


def _be_side(result: Path, membership: Membership) -> None:
    devices = 2 // membership.size
    with joined(membership, devices, ClusterConfig(), lambda: False) as group:
        mesh = make_mesh(devices, membership.size)
        group.connect(mesh)

        def alone(size: int, count: int) -> float:
            timer = all_reduce_timer(mesh, size)
            return statistics.median(timer(count) / count for _ in range(3))

        each = all_reduce_amid_work(mesh), alone(_LARGE, 5), alone(4, 100)
        if membership.rank == 0:
            result.with_suffix(".partial").write_text(json.dumps(each))
            result.with_suffix(".partial").rename(result)


if __name__ == "__main__":
    die_with_parent(int(os.environ[LAUNCHER_VARIABLE]))
    path, address, size, rank = sys.argv[1:]
    _be_side(Path(path), Membership(Address.parse(address), int(rank), int(size)))
