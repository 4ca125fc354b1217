"""Real signals to real processes."""

import contextlib
import json
import os
import pty
import random
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest
from running import SMALL, SMALL_FLAGS, rows_of, shoal, untimed, wait_until

from shoal.envs import InputError
from shoal.experiments import sweep, train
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
        wait_until(lambda: logged(tmp_path) >= 6, process)

    rows = logged(tmp_path)
    with shoal("train", f"--resume={tmp_path}", "--checkpoint_seconds=1000") as process:
        wait_until(lambda: logged(tmp_path) > rows + 20, process)

    assert_resumes_exactly(tmp_path, unbroken)


@pytest.mark.slow
def test_sigkill_before_the_first_checkpoint_loses_nothing(tmp_path, unbroken):
    with shoal("train", *FLAGS, f"--out={tmp_path}") as process:
        wait_until((tmp_path / "config.yaml").exists, process)
    assert_resumes_exactly(tmp_path, unbroken)


@pytest.fixture
def stopped_in_an_evaluation(tmp_path, monkeypatch):
    episodes = Evaluator.episodes
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return episodes(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Evaluator, "episodes", interrupted)
        train(out=tmp_path, **SETTINGS)
    return tmp_path


@pytest.mark.slow
def test_ctrl_c_in_an_evaluation_saves_and_then_reaches_the_caller(
    stopped_in_an_evaluation, unbroken
):
    summary = json.loads((stopped_in_an_evaluation / "summary.json").read_text())
    assert summary["status"] == "stopped" and 10_000 <= summary["steps"] < 10_100
    assert_resumes_exactly(stopped_in_an_evaluation, unbroken)


@pytest.mark.slow
def test_turning_evaluations_off_skips_the_one_that_is_pending(stopped_in_an_evaluation, unbroken):
    resumed = train(resume=stopped_in_an_evaluation, eval={"every": 0})
    assert resumed.summary["params_sha256"] == unbroken.summary["params_sha256"]
    assert resumed.summary["best_step"] is None
    assert [row["update"] for row in resumed.metrics] == [row["update"] for row in unbroken.metrics]


def test_a_callback_that_exits_saves_the_run_first(tmp_path, unbroken):
    with pytest.raises(SystemExit):
        train(out=tmp_path, callback=lambda row: sys.exit(), **SETTINGS)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["status"] == "stopped" and summary["steps"] > 0
    assert_resumes_exactly(tmp_path, unbroken)


@pytest.mark.parametrize(
    "number",
    [
        signal.SIGTERM,
        *(pytest.param(n, marks=pytest.mark.slow) for n in (signal.SIGINT, signal.SIGHUP)),
    ],
)
def test_a_signal_to_the_whole_group_saves_and_leaves_no_worker(tmp_path, number):
    with shoal("train", "--env=probes:Slow-v0", *SMALL_FLAGS, f"--out={tmp_path}") as process:
        wait_until(lambda: logged(tmp_path) >= 2, process)
        children = psutil.Process(process.pid).children()
        workers = [child for child in children if "for_gymnasium" in str(child.cmdline())]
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
    hung, out = tmp_path / "hung", tmp_path / "run"
    flags = ["--env=probes:Fault_hang-v0", f"--env.kwargs.hung_file={hung}", flag, *SMALL_FLAGS]
    with shoal("train", *flags, f"--out={out}") as process:
        wait_until(hung.exists, process)
        process.terminate()
        output, errors = process.communicate(timeout=240)
    assert process.returncode == 143, errors
    assert len(rows := rows_of(out)) == 3
    assert f"Saved at step {rows[-1]['step']}" in output


def test_environment_processes_die_with_a_killed_parent_even_when_they_are_stuck(tmp_path):
    hung = tmp_path / "hung"
    flags = ["--env=probes:Fault_hang-v0", f"--env.kwargs.hung_file={hung}", *SMALL_FLAGS]
    flags += ["--env.subprocesses=always", "--env.num_envs=2", f"--out={tmp_path / 'run'}"]
    with shoal("train", *flags) as process:
        wait_until(hung.exists, process)
        family = psutil.Process(process.pid).children()
    _, alive = psutil.wait_procs(family, timeout=20)
    assert len(family) >= 2 and all(each.status() == psutil.STATUS_ZOMBIE for each in alive)


@pytest.mark.parametrize("workers", ["never", pytest.param("always", marks=pytest.mark.slow)])
def test_programs_that_environments_started_die_with_a_killed_parent(tmp_path, workers):
    flags = ["--env=quirks:Simulated-v0", f"--env.subprocesses={workers}", "--steps=1000M"]
    with shoal("train", *SMALL_FLAGS, *flags, f"--out={tmp_path}") as process:
        wait_until(lambda: logged(tmp_path) > 1, process)
        family = psutil.Process(process.pid).children(recursive=True)
        assert sum(each.name() == "sleep" for each in family) == 4
    _, alive = psutil.wait_procs(family, timeout=20)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)


@pytest.mark.slow
def test_under_nohup_a_run_outlives_its_terminal(tmp_path, unbroken):
    terminal, line = pty.openpty()

    def ignore_hangups():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    options = {"stdout": line, "stderr": line, "preexec_fn": ignore_hangups}
    with shoal(
        "train", *FLAGS, "--checkpoint_seconds=0", f"--out={tmp_path}", **options
    ) as process:
        os.close(line)
        os.set_blocking(terminal, False)
        while not logged(tmp_path):
            with contextlib.suppress(BlockingIOError):
                os.read(terminal, 10_000)
            time.sleep(0.01)
        os.close(terminal)
        process.send_signal(signal.SIGHUP)
        assert process.wait(240) == 0
    assert untimed(rows_of(tmp_path)) == untimed(rows_of(unbroken.folder))


@pytest.mark.slow
@pytest.mark.parametrize("command", [train, sweep])
def test_thirty_kills_at_random_moments_change_no_bit(tmp_path, command):
    """A launch is killed as it starts, or soon after it has logged, as it trains and saves."""
    settings = SETTINGS | {"steps": 250_000, "eval.every": 5000, "checkpoint_seconds": 0.05}
    settings |= {"seeds": 4} if command is sweep else {}
    folder, rng, name = tmp_path / "killed [30]", random.Random(0), command.__name__
    whole = command(out=tmp_path / "whole", quiet=True, **settings).folder
    runs = [Path()] if command is train else [Path(f"trial-000{trial}") for trial in range(4)]

    def size():
        path = folder / runs[-1] / "metrics.jsonl"
        return path.stat().st_size if path.exists() else 0

    for kill in range(30):
        begun = (folder / ("config.yaml" if command is train else "sweep.json")).exists()
        fresh = [*(f"--{key}={value}" for key, value in settings.items()), f"--out={folder}"]
        before, number = size(), (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)[kill % 3]
        with shoal(name, *([f"--resume={folder}"] if begun else fresh)) as process:
            if rng.random() < 0.25:
                time.sleep(rng.uniform(0, 6))
            else:
                wait_until(lambda before=before: size() > before, process)
                time.sleep(rng.uniform(0, 0.15))
            os.killpg(process.pid, number)
            _, errors = process.communicate(timeout=240)
        assert process.returncode in (-number, 128 + number) and "Traceback" not in errors, errors
    assert size() > 0
    command(resume=folder, quiet=True)
    for run in runs:
        both = [
            [json.loads((each / run / "summary.json").read_text()), *rows_of(each / run)]
            for each in (folder, whole)
        ]
        assert untimed(both[0]) == untimed(both[1])
