import contextlib
import itertools
import os
import socket
import subprocess
import sys
import threading
from types import SimpleNamespace
from unittest.mock import Mock, patch

import jax
import numpy as np
import one_rank
import pytest
from batches import NETWORK
from jax._src import compiler

from shoal.agents import a2c
from shoal.envs import EnvConfig, InputError, RunError, make_env
from shoal.launch.cluster import ClusterConfig, compiling, joining
from shoal.launch.cluster.addresses import LOOPBACK, Address, free_address, interface_address
from shoal.launch.cluster.fault_detection import PERIOD_SECONDS, FaultDetector, Heartbeat
from shoal.launch.cluster.group import Group
from shoal.launch.cluster.jobs import RankExit, exit_of
from shoal.launch.cluster.joining import rank_and_size
from shoal.launch.cluster.slurm_task import read_exit
from shoal.launch.rollouts.threads import ActorThreads
from shoal.launch.runner import Setup

REST = ["trpo/gymnax/1", "ppo/envpool/0", "ppo/gymnax/1", "a2c/gymnax/0", "impala/gymnax/0"]


@pytest.mark.parametrize(
    "cases",
    [["trpo/gymnasium/0", "impala/gymnasium/1"], pytest.param(REST, marks=pytest.mark.slow)],
)
def test_updates_on_two_processes_of_two_devices_equal_those_on_one(tmp_path, cases):
    address, paths = str(free_address(LOOPBACK)), [tmp_path / f"{rank}.npz" for rank in range(2)]
    ranks = [
        subprocess.Popen([sys.executable, one_rank.__file__, address, str(rank), path, *cases])
        for rank, path in enumerate(paths)
    ]
    try:
        expected = [one_rank.alone(case) for case in cases]
        assert [rank.wait(600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    for alone, first, second in zip(expected, *(np.load(p).values() for p in paths), strict=True):
        np.testing.assert_array_equal(first, second)
        np.testing.assert_allclose(first, alone, rtol=1e-3, atol=2e-4)


def first_failure(heartbeat, timeout=100):
    """The first verdict on three ranks whose pulses are `pulse(rank, tick)`, and its time."""
    detector = FaultDetector(3, timeout)
    for tick in range(2000):
        if failure := detector.check({rank: heartbeat(rank, tick) for rank in range(3)}):
            return *failure, tick * PERIOD_SECONDS
    return None


def test_ranks_that_move_now_and_then_are_left_alone():
    assert first_failure(lambda rank, tick: Heartbeat(tick, tick // 190)) is None


def test_one_ranks_work_keeps_the_job_alive_and_does_not_shift_the_blame_when_it_hangs():
    cause, _, seconds = first_failure(
        lambda rank, tick: Heartbeat(tick, 8) if rank else Heartbeat(tick, 7, work=min(tick, 1000))
    )
    assert cause.startswith("rank 0 made no progress") and 600 <= seconds <= 602


def watched_group():
    work = []
    return Group(watchdog=SimpleNamespace(note_work=lambda: work.append(None))), work


@pytest.mark.parametrize("name", ["probes:Endless-v0", "jax_probes:clock"])
def test_an_evaluation_reports_its_progress(name):
    env, (group, work) = make_env(EnvConfig(name)), watched_group()
    agent = a2c.make(env.observation_space, env.action_space, network=NETWORK)
    evaluator = Setup(agent, env, 2, group=group).evaluator()
    evaluator.episodes(agent.init(jax.random.key(0)), [np.arange(2)])
    assert work


def test_steps_are_progress_and_waiting_for_one_that_is_stuck_is_not():
    (group, work), polled = watched_group(), threading.Event()

    def two_steps_and_a_hang(_, stop):
        stop(), stop()
        polled.clear()
        polled.wait(60)

    with contextlib.closing(ActorThreads(1)) as thread:
        thread.run(two_steps_and_a_hang, group.reporting(lambda: bool(polled.set())))
    assert polled.is_set() and len(work) == 2


@pytest.mark.parametrize("busy", [True, False])
def test_a_compilation_is_progress_while_it_computes(monkeypatch, busy):
    clocks = itertools.count(step=busy).__next__, itertools.count().__next__
    monkeypatch.setattr(compiling, "time", Mock(process_time=clocks[0], monotonic=clocks[1]))
    during, compile_program = [], compiler.compile_or_get_cached

    def observed(*arguments, **options):
        during.append(activity.has_worked())
        return compile_program(*arguments, **options)

    monkeypatch.setattr(compiler, "compile_or_get_cached", observed)
    with contextlib.closing(compiling.CompilerActivity()) as activity:
        jax.jit(lambda x: x + 1).lower(1.0).compile()
        assert during == [busy] and not activity.has_worked()


def test_a_silent_rank_is_named_within_30_seconds():
    cause, status, seconds = first_failure(
        lambda rank, tick: Heartbeat(0 if rank == 2 else tick, 0)
    )
    assert cause.startswith("rank 2 died") and (status, seconds) == (1, 30)


def test_the_rank_that_the_others_wait_for_is_named():
    cause, _, seconds = first_failure(lambda rank, tick: Heartbeat(tick, 7 if rank == 1 else 8))
    assert cause.startswith("rank 1 made no progress for 100 s") and 100 <= seconds <= 102


def test_a_dead_rank_is_blamed_and_not_those_that_lost_their_link_to_it():
    cause, _, seconds = first_failure(
        lambda r, tick: Heartbeat(0, 0) if r == 1 else Heartbeat(tick, 0, "reset")
    )
    assert cause.startswith("rank 1 died") and seconds <= 5


@pytest.mark.parametrize(("status", "expected", "within"), [(2, 2, 0), (0, 1, 6)])
def test_a_ranks_own_error_is_passed_on(status, expected, within):
    failure = first_failure(
        lambda r, tick: Heartbeat(tick, 0, *(("bad", status) if r == 2 else ()))
    )
    assert failure[:2] == ("rank 2: bad", expected) and failure[2] <= within


def test_a_job_ends_at_its_first_failure_or_once_all_have_saved():
    assert exit_of([0, None]) is None
    assert exit_of([143, 143]) == RankExit(0, 143) and not RankExit(0, 143).failed
    assert exit_of([-6, None, -9]) == RankExit(2, -9)


def test_a_slurm_job_ends_as_its_last_start_did(tmp_path):
    (tmp_path / "slurm").mkdir()
    assert read_exit(tmp_path, "7") is None
    for start_rank_status, first in (("0.0.-6", (0, -6)), ("0.2.1", (2, 1)), ("1.0.0", (0, 0))):
        (tmp_path / f"slurm/7.{start_rank_status}.ended").touch()
        assert read_exit(tmp_path, "7") == first


def test_replicas_that_differ_are_named():
    group = SimpleNamespace(gather=lambda row: np.array([row, row, row + 1]))
    with pytest.raises(RunError, match="update 7, rank 2's parameters differ"):
        Group.require_same_replicas(group, "f" * 64, 7)


def test_a_port_is_in_use_even_if_its_owner_would_share_it():
    taken = socket.create_server((LOOPBACK, 0), reuse_port=True)
    with taken, pytest.raises(InputError, match=r"already in use\. Choose another port"):
        Address(*taken.getsockname()).require_free()


@pytest.mark.parametrize("text", ["node1", "node1:0", "node1:70000", ":80", "a b:80", ""])
def test_a_malformed_coordinator_is_refused(text):
    with pytest.raises(InputError, match="node1:29500"):
        Address.parse(text)


def test_an_unknown_interface_is_refused_with_those_that_there_are():
    with pytest.raises(InputError, match=r"unknown cluster\.interface 'nothing0'.*\blo"):
        interface_address("nothing0")


@pytest.fixture
def join(monkeypatch):
    """Rank 1 up to where JAX would connect, on a described machine. Returns its variables."""
    hosts = {"lo": LOOPBACK, "eth0": "10.0.0.2", "eth1:0": "10.1.0.2", "ib0": "10.2.0.2"}
    cards = {name: [SimpleNamespace(family=socket.AF_INET, address=hosts[name])] for name in hosts}
    routes = {"10.0.0.1": "10.0.0.2", "10.1.0.1": "10.1.0.2", LOOPBACK: LOOPBACK}
    monkeypatch.setattr("psutil.net_if_addrs", lambda: cards)
    monkeypatch.setattr(Address, "local_end", lambda peer: routes[peer.host])
    monkeypatch.setattr(Address, "answers", lambda _: True)
    for library in ("jax", "xla_bridge"):
        monkeypatch.setattr(joining, library, Mock(backends_are_initialized=lambda: False))

    def join(coordinator, interface="auto", **variables):
        membership = joining.Membership(Address(coordinator, 1), 1, 2)
        with patch.dict(os.environ, variables, clear=True):
            joining._connect(membership, ClusterConfig(interface=interface), lambda: False)
            return dict(os.environ)

    return join


def test_nccl_gets_the_interface_that_reaches_the_coordinator_unless_one_is_named(join):
    name = "NCCL_SOCKET_IFNAME"
    assert [join(host)[name] for host in ("10.0.0.1", "10.1.0.1", LOOPBACK)] == [
        "=eth0",
        "=eth1",
        "=lo",
    ]
    assert join("10.0.0.1", "ib0", NCCL_SOCKET_IFNAME="eth")[name] == "=ib0"
    assert join("10.0.0.1", NCCL_SOCKET_IFNAME="ib")[name] == "ib"


def test_gloo_waits_as_long_as_the_watchdog_and_the_users_xla_flags_come_last(join):
    flags = join(LOOPBACK, XLA_FLAGS="--own")["XLA_FLAGS"]
    assert flags.split() == ["--xla_cpu_collective_timeout_seconds=1000000", "--own"]


def test_mpirun_inside_a_slurm_job_gives_the_rank(monkeypatch):
    monkeypatch.setattr(os, "environ", {"SLURM_PROCID": "0", "SLURM_NTASKS": "8"})
    assert rank_and_size() == (0, 8)
    os.environ.update(OMPI_COMM_WORLD_RANK="3", OMPI_COMM_WORLD_SIZE="4")
    assert rank_and_size() == (3, 4)
