"""Real signals to real processes."""

import json
import os
import signal
import time

import psutil
import pytest
from running import SMALL, SMALL_FLAGS, rows_of, shoal, untimed, wait_until

from shoal.envs import InputError
from shoal.experiments import train
from shoal.launch.evaluation import Evaluator

SETTINGS = SMALL | {"env": "CartPole-v1", "steps": 40_000, "eval.every": 10_000, "devices": 2}
FLAGS = [f"--{key}={value}" for key, value in SETTINGS.items()]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(out=tmp_path_factory.mktemp("unbroken"), **SETTINGS)


def logged(folder):
    path = folder / "metrics.jsonl"
    return path.read_text().count("\n") if path.exists() else 0


def assert_resumes_exactly(folder, unbroken):
    summary = train(resume=folder, checkpoint_seconds=60).summary
    assert untimed([summary]) == untimed([unbroken.summary])
    assert untimed(rows_of(folder)) == untimed(rows_of(unbroken.folder))


@pytest.mark.slow
def test_sigterm_in_compilation_then_ctrl_c_then_sigkills_lose_nothing(tmp_path, unbroken):
    with shoal("train", *FLAGS, f"--out={tmp_path}") as process:
        wait_until((tmp_path / "config.yaml").exists, process)
        process.terminate()
        output, errors = process.communicate(timeout=240)
        assert process.returncode == 143, errors
        assert "Saved at step 0" in output

    with shoal("train", f"--resume={tmp_path}", "--checkpoint_seconds=0") as process:
        wait_until(lambda: logged(tmp_path) >= 3, process)
        with pytest.raises(InputError, match="in use"):
            train(resume=tmp_path)
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=240)
        assert process.returncode == 130, errors
        assert f"Saved at step {rows_of(tmp_path)[-1]['step']:,}" in output
        assert "steps/s" in errors and "\x1b" not in errors and "Traceback" not in errors

    with shoal("train", f"--resume={tmp_path}") as process:
        wait_until((tmp_path / "checkpoints" / ".partial" / "arrays").exists, process)

    rows = logged(tmp_path)
    with shoal("train", f"--resume={tmp_path}", "--checkpoint_seconds=1000") as process:
        wait_until(lambda: logged(tmp_path) > rows + 20, process)

    assert_resumes_exactly(tmp_path, unbroken)


@pytest.mark.slow
def test_sigkill_before_the_first_checkpoint_loses_nothing(tmp_path, unbroken):
    with shoal("train", *FLAGS, f"--out={tmp_path}") as process:
        wait_until((tmp_path / "config.yaml").exists, process)
    assert_resumes_exactly(tmp_path, unbroken)


@pytest.mark.slow
def test_ctrl_c_in_an_evaluation_saves_and_then_reaches_the_caller(tmp_path, unbroken, monkeypatch):
    returns = Evaluator.returns
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return returns(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Evaluator, "returns", interrupted)
        train(out=tmp_path, **SETTINGS)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["status"] == "stopped" and 9_900 < summary["steps"] < 10_000
    assert_resumes_exactly(tmp_path, unbroken)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_group_saves_and_leaves_no_worker(tmp_path, number):
    with shoal("train", "--env=probes:Slow-v0", *SMALL_FLAGS, f"--out={tmp_path}") as process:
        wait_until(lambda: logged(tmp_path) >= 2, process)
        workers = [
            p for p in psutil.Process(process.pid).children() if "spawn_main" in str(p.cmdline())
        ]
        os.killpg(process.pid, number)
        output, errors = process.communicate(timeout=240)
    assert process.returncode == 128 + number, errors
    assert "Saved at step" in output and "Traceback" not in errors
    assert len(workers) == 4
    assert not any(worker.is_running() for worker in workers)


@pytest.mark.parametrize(
    "flag",
    ["--schedule=pipelined", pytest.param("--env.subprocesses=always", marks=pytest.mark.slow)],
)
def test_sigterm_saves_even_if_an_environment_is_stuck(tmp_path, flag):
    flags = ["--env=probes:Fault_hang-v0", flag, *SMALL_FLAGS]
    with shoal("train", *flags, f"--out={tmp_path}") as process:
        wait_until(lambda: logged(tmp_path) == 3, process)
        time.sleep(0.5)  # Into the step that never ends.
        process.terminate()
        output, errors = process.communicate(timeout=240)
    assert process.returncode == 143, errors
    assert f"Saved at step {rows_of(tmp_path)[-1]['step']}" in output
