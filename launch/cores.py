"""The machine's cores."""

import os
from pathlib import Path

_TOPOLOGY = Path("/sys/devices/system/cpu")


def available_cores() -> int:
    """The cores that this process may run on, hyperthreads included."""
    return len(_allowed())


def physical_cores() -> list[int]:
    """One CPU number for each physical core that this process may run on."""
    return [siblings[0] for siblings in _siblings()]


def keep_to_share(shard: int, shards: int, leave_spare: bool = False) -> None:
    """Confine this thread, and those that it starts, to one of `shards` equal sets of cores.

    If they do not divide evenly, this does nothing, unless some may be left spare.
    """
    cpus = [cpu for siblings in _siblings() for cpu in siblings]
    each, spare = divmod(len(cpus), shards)
    if hasattr(os, "sched_setaffinity") and each and (leave_spare or not spare):
        os.sched_setaffinity(0, cpus[shard * each : (shard + 1) * each])


def _siblings() -> list[list[int]]:
    """The allowed CPUs of each physical core."""
    by_core: dict[str, list[int]] = {}
    for cpu in _allowed():
        try:
            core = (_TOPOLOGY / f"cpu{cpu}/topology/thread_siblings_list").read_text()
        except OSError:
            core = str(cpu)
        by_core.setdefault(core, []).append(cpu)
    return list(by_core.values())


def _allowed() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))
