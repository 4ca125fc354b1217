"""The machine's cores, and the quotas that a container or a batch system sets."""

import contextlib
import os
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

_TOPOLOGY = Path("/sys/devices/system/cpu")
_CGROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_CLAIMS = "shoal-core-"


def available_cores() -> int:
    """The cores that this process may run on, hyperthreads included."""
    return len(_allowed())


def physical_cores() -> list[int]:
    """One CPU number for each physical core that this process may run on."""
    return [siblings[0] for siblings in _siblings()]


def cpus_by_core() -> list[int]:
    """Every CPU that this process may run on, with each core's hyperthreads together."""
    return [cpu for siblings in _siblings() for cpu in siblings]


def usable_cores() -> list[int]:
    """As many of the physical cores as a CPU quota covers, and at least one."""
    return physical_cores()[: usable_threads()]


def idle_cores_first() -> list[int]:
    """The physical cores, with those last that other programs keep busy."""
    percents = psutil.cpu_percent(0.1, percpu=True)
    busy = {cpu for cpu, percent in enumerate(percents) if percent > 50}
    return sorted(physical_cores(), key=busy.__contains__)


def cores_to_pin() -> list[int]:
    """In the order to claim them. None under a quota: other containers' claims cannot be seen."""
    return idle_cores_first() if usable_cores() == physical_cores() else []


def usable_threads() -> int:
    """How many threads can run at once: the available cores, or as many as a CPU quota covers."""
    quota = cpu_quota()
    return available_cores() if quota is None else min(available_cores(), max(int(quota), 1))


def sockets() -> int:
    """The processor packages among those cores."""
    paths = (_TOPOLOGY / f"cpu{cpu}/topology/physical_package_id" for cpu in _allowed())
    return len({_read(path) for path in paths})


def cpu_quota() -> float | None:
    """The cores' worth of time to which a container or a batch system holds this process."""
    limits = []
    for folder in _control_groups("cpu"):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")  # Version 2, and 1.
        words = " ".join(_read(folder / name) for name in names).split()
        if len(words) == 2 and words[0].isdecimal():
            limits.append(int(words[0]) / int(words[1]))
    return min(limits, default=None)


def memory_quota() -> int | None:
    """The bytes to which a container or a batch system holds this process."""
    names = ("memory.max", "memory.limit_in_bytes")  # Version 2, and 1.
    limits = (
        _read(folder / name).strip() for folder in _control_groups("memory") for name in names
    )
    return min((int(limit) for limit in limits if limit.isdecimal()), default=None)


def seconds_queued(thread: int) -> float:
    """For how long a thread of this process has been ready to run and had no core; 0 if unknown."""
    fields = _read(Path(f"/proc/self/task/{thread}/schedstat")).split()
    return int(fields[1]) / 1e9 if fields else 0.0


def equal_shares(count: int, leave_spare: bool = False) -> list[list[int]]:
    """So many equal sets of CPUs.

    If they do not divide evenly, each has all of them, unless some may be left spare.
    """
    cpus = cpus_by_core()
    each, spare = divmod(len(cpus), count)
    if not each or (spare and not leave_spare):
        return [cpus] * count
    return [cpus[index * each : (index + 1) * each] for index in range(count)]


def keep_to(cpus: Sequence[int]) -> None:
    """Confine this thread, and those that it starts, where the system allows it."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cpus)


@contextlib.contextmanager
def on_cores(cores: Sequence[int]) -> Iterator[None]:
    """Pin this thread, and so the processes that it starts, where the system allows it."""
    before = _allowed()
    keep_to(cores)
    try:
        yield
    finally:
        keep_to(before)


@contextlib.contextmanager
def claimed_cores(count: int, among: Sequence[int]) -> Iterator[list[int]]:
    """The first `count` of these CPUs that no Shoal process holds, or as many as there are.

    A claim is a name in Linux's abstract socket namespace, on which nothing listens. Unlike a lock
    file, it is seen by every user, and leaves nothing behind.
    """
    with contextlib.ExitStack() as held:
        claimed = []
        for cpu in among:
            if len(claimed) < count:
                with contextlib.suppress(OSError):
                    held.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0{_CLAIMS}{cpu}")
                    claimed.append(cpu)
        yield claimed


def _control_groups(resource: str) -> Iterator[Path]:
    """The folders of this process's cgroups for a resource, and of every group above them."""
    for line in _read(_OWN_GROUPS).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or resource in controllers.split(","):
            own = Path(group.lstrip("/"))
            yield from (_CGROUPS / controllers / part for part in (own, *own.parents))


def _siblings() -> list[list[int]]:
    """The allowed CPUs of each physical core."""
    by_core: dict[str, list[int]] = {}
    for cpu in _allowed():
        core = _read(_TOPOLOGY / f"cpu{cpu}/topology/thread_siblings_list") or str(cpu)
        by_core.setdefault(core, []).append(cpu)
    return list(by_core.values())


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def _allowed() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))
