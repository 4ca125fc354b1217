import itertools
import multiprocessing
import os
import types

import numpy as np
import pytest
from running import play

from shoal.envs import RunError
from shoal.envs.backends.for_gymnasium import first_steps


def test_slow_environments_get_spawned_processes_that_do_not_outlive_the_batch(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    first, _ = play("probes:Slow-v0", 1)
    pids, spawned, threads = first.T
    assert len({*pids, os.getpid()}) == 3
    assert spawned.all()
    assert threads.tolist() == [1, 1] and "OMP_NUM_THREADS" not in os.environ
    assert not multiprocessing.active_children()


def test_steps_that_are_slow_only_at_first_stay_in_this_process(monkeypatch):
    # The clock is read before and after each step. The first five steps take 5 ms.
    readings = itertools.accumulate(itertools.chain([0, 0.005] * 5, itertools.repeat(1e-4)))
    clock = types.SimpleNamespace(perf_counter=lambda: next(readings))
    monkeypatch.setattr(first_steps, "time", clock)
    first, _ = play("probes:Slow-v0", 1)
    assert (first[:, 0] == os.getpid()).all()


def test_subprocesses_can_be_turned_off():
    first, _ = play("probes:Slow-v0", 1, subprocesses="never")
    assert (first[:, 0] == os.getpid()).all()


def test_box_actions_are_clipped_and_shaped_for_the_environment():
    _, steps = play("probes:Aim-v0", 1, lambda step: np.array([99.0]))
    assert steps.reward.tolist() == [[-1, -1]]


@pytest.mark.parametrize(("fault", "cause"), [("raise", "the motor burnt out"), ("die", "worker")])
def test_a_workers_failure_is_one_error(fault, cause, capfd):
    with pytest.raises(RunError, match=cause):
        play(f"probes:Fault_{fault}-v0", 60, subprocesses="always")
    assert "Traceback" not in capfd.readouterr().err
    assert not multiprocessing.active_children()
