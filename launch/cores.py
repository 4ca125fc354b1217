"""The machine's cores."""

import os
from pathlib import Path

import numpy as np

_TOPOLOGY = Path("/sys/devices/system/cpu")


def available_cores() -> int:
    """The cores that this process may run on, hyperthreads included."""
    return len(_allowed())


def physical_cores() -> list[int]:
    """One CPU number for each physical core that this process may run on."""
    by_core: dict[str, int] = {}
    for cpu in _allowed():
        try:
            siblings = (_TOPOLOGY / f"cpu{cpu}/topology/thread_siblings_list").read_text()
        except OSError:
            siblings = str(cpu)
        by_core.setdefault(siblings, cpu)
    return list(by_core.values())


def keep_to_share(shard: int, shards: int) -> None:
    """Confine this thread, and those that it starts, to one of `shards` equal sets of cores."""
    if hasattr(os, "sched_setaffinity") and available_cores() % shards == 0:
        os.sched_setaffinity(0, np.split(np.array(_allowed()), shards)[shard].tolist())


def _allowed() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))
