"""The pool's handling of workers that end, fail or hang, with small processes in their place."""

import contextlib
import time

import pytest

from shoal.envs import InputError, RunError, nameless_file
from shoal.launch.hogwild.processes import WorkerProcess
from shoal.launch.hogwild.worker_pool import WorkerPool

WORKER = """
from shoal.launch.hogwild import serve

def work(parent):
    does = parent.instructions["does"]
    assert does != "not start", "no licence"
    parent.wait_for_start()
    parent.send({"report": 1})
    assert does != "fail", "the motor burnt out"
    if does == "hang":
        parent.gone.wait()

serve(work)
"""


@pytest.fixture
def pool_that(tmp_path):
    (tmp_path / "small_worker.py").write_text(WORKER)

    def start(does, restarts=0):
        def spawn(number, launch_index):
            instructions, variables = {"does": does, "cores": []}, {"PYTHONPATH": str(tmp_path)}
            return WorkerProcess("small_worker", instructions, file.fileno(), variables)

        pool = opened.enter_context(contextlib.closing(WorkerPool(1, restarts, spawn)))
        pool.start()
        while not pool.ready:
            pool.listen(0.05)
        pool.release()
        return pool

    with nameless_file() as file, contextlib.ExitStack() as opened:
        yield start


def test_listening_ends_with_the_last_worker_of_a_finished_run(pool_that):
    pool, began = pool_that("end"), time.monotonic()
    assert pool.listen(60, lambda: True) == [{"report": 1}]
    assert time.monotonic() - began < 30


def test_a_worker_that_cannot_start_is_not_replaced(pool_that):
    with pytest.raises(InputError, match=r"worker 0 could not start.*no licence"):
        pool_that("not start", restarts=1)


def test_a_failing_worker_is_replaced_until_restarts_run_out(pool_that, caplog):
    with pytest.raises(RunError, match=r"all 1 of hogwild\.restarts used.*the motor burnt out"):
        pool_that("fail", restarts=1).listen(60)
    assert "replacing it, for time 1 of at most 1" in caplog.text


def test_only_a_worker_whose_count_stands_still_is_killed(pool_that):
    pool = pool_that("hang")
    for count in range(5):
        pool.check_heartbeats([count], timeout=0.01)
        pool.listen(0.05)
    pool.check_heartbeats([count], timeout=0.01)
    with pytest.raises(RunError, match=r"it hung, and did nothing for 0\.01 s"):
        pool.listen(60)
