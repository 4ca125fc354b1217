"""Ranks in a placement group on a running Ray cluster. Ray only places and starts them."""

import contextlib
import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util import get_node_ip_address, placement_group, remove_placement_group
from ray.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)

from ...envs import InputError, RunError, describe
from ..machine.cores import claimed_cores, cpus_by_core, on_cores
from ..machine.gpus import allows_gpus, would_use_gpus
from ..stopping import Stop
from .addresses import Address, free_address
from .config import ClusterConfig
from .jobs import JobRequest, RankExit, RankProcess, exit_of
from .shares import Share
from .variables import variables_of_run

_START_ONE = "Start one with `ray start --head`, or set RAY_ADDRESS to its host:port."
_WITHOUT_GPUS = {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}


class _RankHolder:
    """An actor that holds one rank. It ends with the launcher, and the rank with it."""

    def __init__(self, share: Share, variables: dict[str, str]) -> None:
        self._share, self._variables, self._held = share, variables, contextlib.ExitStack()

    def sees(self, folder: str) -> bool:
        return Path(folder).is_dir()

    def free_address(self) -> str:
        return str(free_address(get_node_ip_address()))

    def start(self, request: JobRequest, rank: int, coordinator: str) -> None:
        """Ray only counts resources: it pins no cores, and hides no GPU if none was asked for."""
        variables = self._variables | ({} if self._share.gpus else _WITHOUT_GPUS)
        cpus = cpus_by_core()
        own = self._held.enter_context(claimed_cores(self._share.cores, cpus))
        with on_cores(own if len(own) == self._share.cores else cpus):
            self._rank = RankProcess(request, rank, coordinator, variables)

    def status(self) -> int | None:
        return self._rank.status()

    def interrupt(self) -> None:
        self._rank.interrupt()

    def close(self) -> None:
        with self._held:
            self._rank.close()


@contextlib.contextmanager
def connected() -> Iterator[None]:
    """To the running cluster, unless this process is already."""
    if ray.is_initialized():
        yield
        return
    # Ray itself tries an address that does not answer for many minutes.
    named = os.environ.get("RAY_ADDRESS", "").rpartition(":")
    if named[2].isdecimal() and not Address(named[0].split("/")[-1], int(named[2])).answers():
        raise InputError(f"no Ray cluster answers at {''.join(named)}. {_START_ONE}")
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(os.environ.get("RAY_ADDRESS", "auto"), logging_level=logging.ERROR)
    except RayError as error:
        reason = describe(error).partition(". ")[0]
        raise InputError(
            f"Ray refused the connection ({reason}). "
            "If the cluster asks for a token, give it in RAY_AUTH_TOKEN."
        ) from error
    except ConnectionError as error:
        raise InputError(f"no Ray cluster is running. {_START_ONE}") from error
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)  # Ray's would exit without saving.
    try:
        yield
    finally:
        ray.shutdown()


def nodes(config: ClusterConfig, only_usable: bool) -> list[Share]:
    """Those that are up. With `only_usable`, GPUs count only if JAX would use them.

    A head node often has no CUDA plugin, so a node with GPUs is asked.
    """
    alive = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    marks = _resources(config, Share(0, 1)).keys() - {"memory"}
    with_gpus = [name for name, resources in alive.items() if marks <= resources.keys()]
    usable = not (only_usable and with_gpus) or (allows_gpus() and _would_use_gpus(with_gpus[0]))
    return [
        Share(int(own.get("CPU", 0)), int(own["GPU"]) if usable and name in with_gpus else 0)
        for name, own in alive.items()
    ]


def _resources(config: ClusterConfig, share: Share) -> dict[str, float]:
    """Those of one process, by Ray's names. A node has one unit of its GPUs' type."""
    asked = {"CPU": share.cores, "GPU": share.gpus, "memory": config.memory * 1e9 // 1}
    if share.gpus and (kind := config.given("gpu_type")):
        asked[f"accelerator_type:{kind}"] = 0.001
    return {name: amount for name, amount in asked.items() if amount}


def _would_use_gpus(node: str) -> bool:
    place = NodeAffinitySchedulingStrategy(node, soft=False)
    ask: Any = ray.remote(num_cpus=0)(would_use_gpus)
    with _explaining_failures():
        return ray.get(ask.options(scheduling_strategy=place).remote())


@contextlib.contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except RayError as error:
        raise RunError(
            f"Ray could not start the ranks ({describe(error)[-300:]}). "
            "Check that every node has this version of Shoal."
        ) from error


def free_cores() -> int:
    return int(ray.available_resources().get("CPU", 0))


def room(config: ClusterConfig, share: Share) -> int:
    """How many processes the free resources of its nodes hold, and at least one."""
    free, asked = ray.available_resources(), _resources(config, share)

    def fit(resources: dict[str, float]) -> int:
        return int(min(resources.get(name, 0) // each for name, each in asked.items()))

    return max(min(fit(free), sum(fit(node["Resources"]) for node in ray.nodes())), 1)


class RayJob:
    def __init__(
        self, request: JobRequest, config: ClusterConfig, share: Share, stop: Stop
    ) -> None:
        self._opened, self._holders = contextlib.ExitStack(), []
        with _explaining_failures(), contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._opened.enter_context(connected())
            self._place(request, config, share, stop)
            if not all(ray.get([holder.sees.remote(request.logs) for holder in self._holders])):
                raise InputError(
                    f"not every Ray node sees {Path(request.logs).parent}. "
                    "Put --out on a file system that they share."
                )
            coordinator = ray.get(self._holders[0].free_address.remote())
            ray.get([k.start.remote(request, r, coordinator) for r, k in enumerate(self._holders)])
            on_failure.pop_all()

    def poll(self) -> RankExit | None:
        statuses = []
        for rank, status in enumerate([holder.status.remote() for holder in self._holders]):
            try:
                statuses.append(ray.get(status))
            except RayError:
                return RankExit(rank, None)
        return exit_of(statuses)

    def interrupt(self) -> None:
        for holder in self._holders:
            holder.interrupt.remote()

    def close(self) -> None:
        if closings := [holder.close.remote() for holder in reversed(self._holders)]:
            ray.wait(closings, num_returns=len(closings), timeout=10)
        self._opened.close()

    def _place(self, request: JobRequest, config: ClusterConfig, share: Share, stop: Stop) -> None:
        bundle = _resources(config, share)
        group = placement_group([bundle] * request.size)
        self._opened.callback(remove_placement_group, group)
        deadline = time.monotonic() + config.join_timeout
        while not group.wait(1):
            if stop():
                raise RunError("stopped while waiting for Ray's resources; --resume goes on.")
            if time.monotonic() > deadline:
                free = {name: ray.available_resources().get(name, 0) for name in bundle}
                raise InputError(
                    f"Ray found no room within {config.join_timeout:g} s for {request.size} "
                    f"process(es) of {bundle}; it has {free} free. Lower --cluster.cores, "
                    "--cluster.memory or --processes, or raise --cluster.join_timeout."
                )
        holder: Any = ray.remote(num_cpus=share.cores, num_gpus=share.gpus)(_RankHolder)
        variables = variables_of_run(os.environ)  # Ray's workers inherit only their node's.
        for rank in range(request.size):
            place = PlacementGroupSchedulingStrategy(group, rank)
            self._holders.append(holder.options(scheduling_strategy=place).remote(share, variables))
