"""Joining the process group, checking that all ranks have one config, and this rank's log."""

import contextlib
import datetime
import os
import socket
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ...configs import RunConfig, parse_value, to_settings
from ...envs import InputError, Setting
from ...launch import Stop
from ...launch.cluster import (
    Address,
    ClusterConfig,
    Group,
    Membership,
    joined,
    log_path,
    rank_and_size,
)
from ...launch.machine import available_cores
from ..runs.folder import RunFolder
from ..runs.provenance import versions
from .request import Request

# Settings that may differ between ranks, as they do not change what is learnt.
_OWN = (
    "cluster.",
    "env.threads",
    "env.subprocesses",
    "env.timeout",
    "actors.count",
    "actors.device",
)


@contextlib.contextmanager
def as_rank(
    request: Request, coordinator: str | None, rank: Any, stop: Stop
) -> Iterator[tuple[RunConfig, Group]]:
    """Join the other ranks, and only then import the environment, which may start JAX."""
    if coordinator is None:
        raise InputError("--rank needs --coordinator=HOST:PORT, which is where rank 0 listens.")
    address = Address.parse(coordinator)
    if rank is None:
        rank, size = rank_and_size()
        request = request._replace(settings={"processes": size} | request.settings)
    rank, given = parse_value("rank", rank, int, Setting("", 0)), request.given()
    if rank >= (size := given.get("processes", 1)):
        raise InputError(f"rank must be below processes ({size}), not {rank}. Ranks count from 0.")
    cluster = ClusterConfig.among(given)
    with joined(Membership(address, rank, size), given.get("devices") or 1, cluster, stop) as group:
        group.require_same(versions(), "Install the same versions on every machine.")
        config = request.resolve()
        shared = {key: v for key, v in to_settings(config).items() if not key.startswith(_OWN)}
        shared["resume"] = request.resume is not None
        group.require_same(shared, "Give every rank the same settings.")
        yield config, group


@contextlib.contextmanager
def rank_log(folder: RunFolder, group: Group) -> Iterator[Callable[[str], None]]:
    """Gives what writes to logs/rank-N.log, to which a launcher also sends the rank's output."""
    path = log_path(folder.logs, group.rank)

    def write(text: str) -> None:
        if group.size > 1:
            now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
            with contextlib.suppress(OSError), path.open("a", encoding="utf-8") as file:
                print(now, text, file=file)

    if group.watchdog:
        path.parent.mkdir(parents=True, exist_ok=True)
        write(
            f"rank {group.rank} of {group.size} is process {os.getpid()} on "
            f"{socket.gethostname()}, with {available_cores()} core(s)"
        )
        if not _is_standard_error(path):
            group.watchdog.on_failure = write
    try:
        yield write
    except BaseException as error:
        if not isinstance(error, InputError):
            write(traceback.format_exc().rstrip())
        raise


def _is_standard_error(path: Path) -> bool:
    with contextlib.suppress(OSError, ValueError):
        return os.path.samestat(path.stat(), os.fstat(sys.stderr.fileno()))
    return False
