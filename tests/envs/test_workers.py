"""Gymnasium's environments in worker processes."""

import contextlib
import itertools
import os
import subprocess
import sys
import types

import busy
import jax
import numpy as np
import psutil
import pytest
from running import play

from shoal.envs import EnvConfig, RunError, make_env
from shoal.envs.backends.for_gymnasium import first_steps
from shoal.envs.backends.for_gymnasium.workers import Workers
from shoal.launch.machine import on_cores

SLOW = pytest.mark.slow


@pytest.fixture
def steps_take(monkeypatch):
    """Sets the clock by which the first steps are timed, from each one's seconds."""

    def clock(seconds, share):
        each = itertools.chain(seconds, itertools.repeat(seconds[-1]))
        return itertools.accumulate(part for step in each for part in (0, step * share)).__next__

    def set_to(*seconds, busy_share=1.0):
        time = {"perf_counter": clock(seconds, 1), "thread_time": clock(seconds, busy_share)}
        monkeypatch.setattr(first_steps, "time", types.SimpleNamespace(**time))

    return set_to


@pytest.fixture(autouse=True)
def fresh_simulator():
    busy._simulator[:] = 0


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


def test_a_worker_imports_no_jax():
    code = "import sys, shoal.envs.registry, shoal.envs.backends.gymnasium_adapter\n"
    subprocess.run([sys.executable, "-c", code + "assert 'jax' not in sys.modules"], check=True)


def played(name, cores, **settings):
    rng, env = np.random.default_rng(0), make_env(EnvConfig(name, **settings))
    with contextlib.closing(env.open(range(7), cores)) as batch:
        seen = [batch.reset()]
        for time in range(30):
            if time == 10:
                batch.change({"stride": 2.0})
            step = batch.step(np.hstack([rng.integers(2, size=(7, 1)), rng.random((7, 2))]))
            seen += [step, dict(step.info)]
        return [*seen, batch.reset()]


@pytest.mark.parametrize(
    "name", ["Walk", *(pytest.param(name, marks=SLOW) for name in ("GlobalDraws", "LateDraws"))]
)
def test_uneven_shares_give_what_one_process_does_and_are_closed(name, steps_take, tmp_path):
    steps_take(5e-4)
    expected, log = played(f"busy:{name}", 1, sum_info=("even",)), tmp_path / "closed"
    actual = played(f"busy:{name}", 2, sum_info=("even",), kwargs={"log": str(log)})
    jax.tree.map(np.testing.assert_array_equal, actual, expected)
    assert any("time" in each for each in expected[2:-1:2])
    pids = log.read_text().split()[-7:]
    assert sorted(map(pids.count, set(pids))) == [3, 4] and str(os.getpid()) not in pids


@pytest.mark.parametrize(
    ("name", "seconds", "busy_share", "by_cores"),
    [
        ("Walk", 1e-5, 1, {1: 0, 8: 0}),
        ("Walk", 3e-4, 1, {1: 0, 2: 2, 8: 8, 64: 16}),
        pytest.param("Walk", 3e-3, 0.1, {1: 16, 2: 16}, marks=SLOW),
        pytest.param("Walk", 3e-3, 1, {1: 1, 2: 2, 64: 16}, marks=SLOW),
        ("OneSimulator", 3e-3, 1, {2: 16}),
        pytest.param("OneSimulator", 3e-4, 1, {2: 0}, marks=SLOW),
    ],
)
def test_there_is_a_worker_for_each_core_where_that_pays_and_is_right(
    name, seconds, busy_share, by_cores, steps_take
):
    steps_take(seconds, busy_share=busy_share)
    env = make_env(EnvConfig(f"busy:{name}"))
    assert {cores: env.count_workers(16, cores) for cores in by_cores} == by_cores


@pytest.mark.parametrize(
    ("seconds", "variable", "value"),
    [
        (3e-4, "busy.RULES", {"prize": 5}),
        pytest.param(3e-3, "busy.GOAL", np.ones(2), marks=SLOW),
        pytest.param(3e-4, "busy.LateDraws.draws", 1, marks=SLOW),
        pytest.param(3e-4, "busy_rules.LIMIT", 5, marks=SLOW),
    ],
)
def test_an_environment_that_a_script_has_set_up_stays_in_its_process(
    seconds, variable, value, steps_take, monkeypatch
):
    steps_take(seconds)
    monkeypatch.setattr(variable, value)  # Which no first step shows.
    assert make_env(EnvConfig("busy:Walk")).count_workers(16, 2) == 0


def test_steps_that_are_slow_only_at_first_stay_in_this_process(steps_take):
    steps_take(*[5e-3] * 5, 1e-5)
    assert make_env(EnvConfig("probes:Slow-v0")).count_workers(2, 2) == 0


def test_slow_environments_get_processes_with_one_thread_unless_told_not_to(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    pids, threads = play("probes:Slow-v0", 1)[0].T
    assert len({*pids, os.getpid()}) == 3
    assert threads.tolist() == [1, 1] and "OMP_NUM_THREADS" not in os.environ
    assert (play("probes:Slow-v0", 1, subprocesses="never")[0][:, 0] == os.getpid()).all()


@pytest.mark.parametrize(("fault", "cause"), [("raise", "the motor burnt out"), ("die", "worker")])
def test_a_workers_failure_is_one_error(fault, cause, capfd):
    with pytest.raises(RunError, match=cause):
        play(f"probes:Fault_{fault}-v0", 60, subprocesses="always")
    assert "Traceback" not in capfd.readouterr().err


SCRIPT = """
import time, gymnasium, shoal

class Computing(gymnasium.Wrapper):
    def step(self, action):
        end = time.thread_time() + 3e-4
        while time.thread_time() < end:
            pass
        return self.env.step(action)

def make():
    return Computing(gymnasium.make("{name}"))

gymnasium.register("Mine-v0", "gymnasium.envs.classic_control:CartPoleEnv")
if {guard}:
    shoal.train(env=make, steps=500, eval=dict(every=0), **{more})
"""


@SLOW
@pytest.mark.skipif(len(psutil.Process().cpu_affinity()) < 2, reason="needs two cores")
@pytest.mark.parametrize(
    ("name", "guard", "more", "in_workers"),
    [
        ("CartPole-v1", "True", {}, True),
        ("Mine-v0", "True", {}, False),
        ("Mine-v0", "__name__ == '__main__'", {"env.subprocesses": "always"}, True),
    ],
)
def test_a_scripts_own_environment_trains(tmp_path, name, guard, more, in_workers):
    (tmp_path / "mine.py").write_text(SCRIPT.format(name=name, guard=guard, more=more))
    done = subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert ("worker process(es)" in done.stderr) == in_workers
    assert len(list((tmp_path / "runs").iterdir())) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs pinning")
def test_workers_share_no_core_unless_there_are_too_few():
    cpus = os.sched_getaffinity(0)
    with contextlib.closing(Workers(min(len(cpus), 2))) as workers:
        shares = workers.call(lambda: os.sched_getaffinity(0))
    assert sorted(cpu for share in shares for cpu in share) == sorted(cpus)
    with on_cores([min(cpus)]), contextlib.closing(Workers(2)) as workers:
        assert workers.call(lambda: os.sched_getaffinity(0)) == [{min(cpus)}] * 2
