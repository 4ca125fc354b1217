"""Joining a run's other processes through `jax.distributed`, before JAX starts."""

import contextlib
import hashlib
import logging
import math
import os
import socket
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import jax

# JAX has no public way to its key-value store, or to choose the address that gloo listens on.
from jax._src import distributed, xla_bridge
from jaxlib import _jax  # pyright: ignore[reportAttributeAccessIssue]

from ...envs import InputError, RunError, without_preempting
from ..compilation import use_compilation_cache
from ..machine.cores import cpus_by_core, equal_shares, keep_to
from ..machine.gpus import usable_gpus
from ..machine.placement import gpus_of_ranks
from ..stopping import Stop
from .addresses import Address, interface_address, interface_with
from .config import ClusterConfig
from .fault_detection import JobFailure
from .group import Group
from .watchdog import Watchdog, exit_with

# Open MPI's and MPICH's come first, as mpirun is often called inside a Slurm job.
_RANK_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
)
# JAX's own time limit aborts without naming a cause, so it is set this much later than ours.
_SPARE_SECONDS = 60
# Or gloo would end a rank that waits 30 minutes for another's evaluation. The watchdog finds hangs.
_PATIENT_COLLECTIVES = "--xla_cpu_collective_timeout_seconds=1000000"
_STOPPED = "stopped before the ranks had met"
_log = logging.getLogger("shoal")


class Membership(NamedTuple):
    """Where rank 0 listens, this process's rank, and the number of ranks."""

    coordinator: Address
    rank: int
    size: int


def rank_and_size() -> tuple[int, int]:
    """This process's rank and the number of ranks, as `srun` or `mpirun` has set them."""
    for rank, size in _RANK_VARIABLES:
        with contextlib.suppress(KeyError, ValueError):
            return int(os.environ[rank]), int(os.environ[size])
    raise InputError(
        "--coordinator needs --rank and --processes, unless srun or mpirun starts the command."
    )


@contextlib.contextmanager
def joined(
    membership: Membership, devices: int, config: ClusterConfig, stop: Stop
) -> Iterator[Group]:
    """Be one rank of a group. Once it has formed, any rank's error ends every rank's process."""
    if membership.size == 1:
        yield Group()
        return
    _connect(membership, config, stop)
    client = distributed.global_state.client
    watchdog = Watchdog(client, membership.rank, membership.size, config.timeout)
    group = Group(membership.rank, membership.size, client, watchdog)
    try:
        group.require_same({"processes": membership.size}, "Give every rank the same --processes.")
        _share_machine(group, devices)
        _agree_on_the_cache(group)
        yield group
        group.meet()
    except Exception as error:
        watchdog.fail(error)
    watchdog.close()
    jax.distributed.shutdown()


def _connect(membership: Membership, config: ClusterConfig, stop: Stop) -> None:
    if xla_bridge.backends_are_initialized():
        raise InputError(
            "a rank has to join before anything else uses JAX. Call train in a fresh process."
        )
    deadline, address = time.monotonic() + config.join_timeout, membership.coordinator.resolved()
    chosen = None if config.interface == "auto" else interface_address(config.interface)
    if membership.rank == 0:
        # Many machines resolve their own name to loopback, where no other can reach them.
        if chosen and address.is_loopback and membership.coordinator.host != address.host:
            address = address._replace(host=chosen)
        address.require_free()
    else:
        _await_coordinator(address, deadline, config, stop)
    if chosen:
        os.environ["NCCL_SOCKET_IFNAME"] = f"={config.interface}"
    else:
        os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface_with(address.local_end())}")
    _bind_gloo(chosen or address.local_end())
    os.environ["XLA_FLAGS"] = f"{_PATIENT_COLLECTIVES} {os.environ.get('XLA_FLAGS', '')}".strip()

    met = threading.Event()
    late = (
        f"not all {membership.size} ranks joined {address} within {config.join_timeout:g} s. Start "
        "each of them once, with the same --processes and a --coordinator that it can reach"
    )
    if address.is_loopback and (name := membership.coordinator.host) != address.host:
        late += f". Here {name} is a loopback address, so for other machines give its IPv4 address"

    def give_up() -> None:
        while not met.wait(0.1):
            if stop() or time.monotonic() > deadline:
                exit_with(JobFailure(_STOPPED if stop() else late))

    threading.Thread(target=give_up, daemon=True).start()
    jax.config.update("jax_enable_preemption_service", False)  # It would take over SIGTERM.
    jax.distributed.initialize(
        *(str(address), membership.size, membership.rank),
        cluster_detection_method="deactivate",
        coordinator_bind_address=str(address),
        initialization_timeout=math.ceil(config.join_timeout) + _SPARE_SECONDS,
        heartbeat_timeout_seconds=10**6,  # Our watchdog does this job.
    )
    met.set()


def _await_coordinator(
    address: Address, deadline: float, config: ClusterConfig, stop: Stop
) -> None:
    warn_at = time.monotonic() + 5
    while not address.answers():
        if stop():
            raise RunError(_STOPPED)
        if time.monotonic() > deadline:
            raise RunError(
                f"no coordinator answered at {address} within {config.join_timeout:g} s. "
                "Start rank 0 there with the same --coordinator, and check any firewall."
            )
        if time.monotonic() > warn_at:
            _log.warning("waiting for rank 0 to listen at %s", address)
            warn_at = math.inf
        time.sleep(0.1)


def _bind_gloo(host: str) -> None:
    def make_client() -> object:
        client = distributed.global_state.client
        assert client is not None
        # gloo's thread polls for a lock that a sender holds. If it took the sender's core, each
        # all-reduce would last a time slice: 20 times as long, on loopback.
        with without_preempting():
            collectives = _jax.make_gloo_tcp_collectives(client, hostname=host)
        return xla_bridge.make_cpu_client(collectives)

    xla_bridge.register_backend_factory("cpu", make_client, priority=0, fail_quietly=False)  # pyright: ignore[reportArgumentType]


def _share_machine(group: Group, devices: int) -> None:
    """Ranks that were all given the same cores, or the same GPUs, divide them."""

    def place_among(resource: object) -> tuple[int, int]:
        label = hashlib.sha256(repr((socket.gethostname(), resource)).encode()).hexdigest()
        ranks = group.alike(label)
        return ranks.index(group.rank), len(ranks)

    _, group.ranks_here = place_among("memory")
    place, sharers = place_among(cpus_by_core())
    keep_to(equal_shares(sharers, leave_spare=True)[place])
    # Slurm gives each task's GPUs the same names when it confines them, so its own ids count too.
    names = ("CUDA_VISIBLE_DEVICES", "SLURM_STEP_GPUS")
    index, sharers = place_among([os.environ.get(name) for name in names])
    own = gpus_of_ranks(len(usable_gpus()), sharers, devices)[index]
    if own and sharers > 1:
        jax.config.update("jax_cuda_visible_devices", ",".join(map(str, own)))


def _agree_on_the_cache(group: Group) -> None:
    """On GPUs, use the compilation cache only if every rank sees rank 0's.

    Rank 0 alone writes to the cache, and ranks tune a program's kernels together as they compile
    it. So if rank 0 found a program there and another rank did not, that one would wait for ever.
    """
    if group.announce(bool(usable_gpus())):
        use_compilation_cache()
        if not group.all_see(jax.config.values["jax_compilation_cache_dir"]):
            jax.config.update("jax_enable_compilation_cache", False)
