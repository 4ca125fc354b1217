"""Odd paths, edited configs, full disks, moved folders, hangs and damaged caches lose no run."""

import errno
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st
from running import SMALL, rows_of, shoal, untimed

from shoal.agents import AgentState
from shoal.envs import InputError, RunError
from shoal.experiments import evaluate, read_metrics, report, sweep, train
from shoal.experiments.cli import run
from shoal.experiments.runs import checkpoints
from shoal.experiments.runs.files import write_atomically
from shoal.experiments.runs.folder import RunFolder
from shoal.experiments.runs.record import Record
from shoal.experiments.runs.writer import RunWriter
from shoal.launch import RunState
from shoal.launch.evaluation import evaluator

A2C = {key: SMALL[key] for key in SMALL if "critic" not in key} | {"agent": "a2c", "log_every": 1}
CARTPOLE = A2C | {"env": "CartPole-v1", "steps": 600, "checkpoint_seconds": 0, "quiet": True}
AWKWARD = "[]*?{}%#|:;&$'\"\\ \n\t=,.~-é日\udcff"


def flags(settings):
    return [f"--{key}={value}" for key, value in settings.items()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return train(out=tmp_path_factory.mktemp("finished") / "run", **CARTPOLE)


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "copy")


@given(
    st.lists(
        st.text(st.sampled_from(AWKWARD + "ab0"), min_size=1, max_size=12), min_size=1, max_size=2
    )
)
@example(["Thesis [2026]", "hidden=[64,64]"])
@example(["s3:", "a.__lock"])
def test_a_folder_of_any_name_holds_checkpoints_that_open_and_is_quoted_for_a_shell(names):
    old = Path(__file__).parent / "stored" / "format-1" / "checkpoints"
    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(
            Path(scratch, *(f"{name}_" if not name.strip(".") else name for name in names))
        )
        with folder.locked():
            shutil.copytree(old, folder.checkpoints)
            assert checkpoints.load_latest(folder.checkpoints).record.steps == 3008
            writer = RunWriter(folder, "", 1)
            writer.begin(Record())
            for steps in (4000, 5000):
                writer.write([{"step": steps, "update": 1}])
                agent = AgentState(np.float32([steps]), *[()] * 5)
                state = RunState(agent, *[()] * 11, best=agent)
                checkpoints.save(folder, state, Record(steps=steps), {})
            writer.close()
        assert checkpoints.load_latest(folder.checkpoints).arrays["state.params"] == 5000
        assert sorted(path.name for path in folder.checkpoints.iterdir()) == ["4000", "5000"]
        assert shlex.split(folder.quoted) == [str(folder.path)]


@pytest.mark.slow
def test_runs_sweeps_and_reports_work_under_an_awkward_name(tmp_path, finished):
    parent = tmp_path / f"a{AWKWARD}"
    train(out=parent / "hidden=[8]", **CARTPOLE | {"steps": 300})
    assert train(resume=parent / "hidden=[8]", steps=600).summary["steps"] >= 600
    sweep(out=parent / "[s]", seeds=2, **CARTPOLE)
    assert evaluate(parent / "[s]", episodes=2)["step"] >= 600
    page = report(parent, out=parent / "[r].html")
    configs = page.report["environments"]["CartPole-v1"]["configs"]
    assert sorted(len(config["folders"]) for config in configs) == [1, 2]  # One was extended.


def test_a_file_takes_its_name_only_once_it_is_synced(tmp_path, monkeypatch):
    def fsync(descriptor):
        raise OSError(errno.ENOSPC, "full")

    write_atomically(tmp_path / "a", "old")
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match=r"full: '.*/a'"):
        write_atomically(tmp_path / "a", "new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_no_checkpoint_goes_until_the_new_one_has_been_read_back(copy, monkeypatch):
    before = contents(copy / "checkpoints")
    write = Path.write_bytes
    monkeypatch.setattr(
        Path,
        "write_bytes",
        lambda path, data: write(path, data[: -9 if path.suffix == ".npz" else None]),
    )
    with pytest.raises(RunError, match="could not be read back"):
        train(resume=copy, steps=900)
    assert contents(copy / "checkpoints") == before


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (
            lambda text: text.replace("gamma: 0.99", "gamma: 0.9"),
            "agent.gamma is 0.9, and was 0.99",
        ),
        (lambda text: text.replace("steps: 600", "steps: 900"), "steps is 900, and was 600"),
        (lambda text: text.partition("network:")[0], "network.hidden is missing, and was"),
        (lambda text: text[:-3], "eval.max_steps is 1000, and was 100000"),
        (lambda text: text.partition("hidden: [")[0] + "hidden: [", "it cannot be read"),
        (lambda text: "", "seed is missing"),
    ],
)
def test_a_config_that_was_edited_or_cut_short_is_named_and_nothing_changes(copy, edit, named):
    (copy / "config.yaml").write_text(edit((copy / "config.yaml").read_text()))
    before = contents(copy)
    for command in (lambda: train(resume=copy, steps=2000), lambda: evaluate(copy)):
        with pytest.raises(InputError, match=named) as refusal:
            command()
    assert contents(copy) == before
    subprocess.run(str(refusal.value).split("`")[1], shell=True, check=True)
    assert RunFolder(copy).read_config().steps == 600


def test_a_config_that_was_saved_again_in_another_way_is_the_same(copy):
    settings = yaml.safe_load((copy / "config.yaml").read_text()) | {"steps": "0.6k"}
    (copy / "config.yaml").write_text(f"# Mine\n{yaml.dump(settings)}", newline="\r\n")
    assert RunFolder(copy).read_config().steps == 600


@pytest.mark.parametrize("renames", [0, 1])
def test_a_kill_while_the_config_is_replaced_leaves_one_that_opens(copy, monkeypatch, renames):
    replace, left = Path.replace, [None] * renames
    with monkeypatch.context() as patch, pytest.raises(IndexError):
        patch.setattr(Path, "replace", lambda *paths: (left.pop(), replace(*paths)))
        train(resume=copy, steps=900)
    assert RunFolder(copy).read_config().steps == (900 if renames else 600)


@pytest.mark.parametrize(
    ("full", "command"),
    [
        ("checkpoint", "train"),
        ("metrics", "sweep"),
        pytest.param("checkpoint", "sweep", marks=pytest.mark.slow),
        pytest.param("metrics", "train", marks=pytest.mark.slow),
    ],
)
def test_a_full_disk_is_one_line_with_the_way_on(
    tmp_path, monkeypatch, capsys, finished, command, full
):
    folder, write, opener = tmp_path / "my run", Path.write_bytes, Path.open

    def save_two(path, data):
        if path.suffix == ".npz" and len(list(path.parent.parent.glob("[0-9]*"))) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, data)

    def open_full(path, mode="r", *rest, **options):
        return opener(Path("/dev/full") if mode == "ab" else path, mode, *rest, **options)

    with monkeypatch.context() as patch:
        patch.setattr(
            *(
                (Path, "write_bytes", save_two)
                if full == "checkpoint"
                else (Path, "open", open_full)
            )
        )
        assert run([command, *flags(CARTPOLE), f"--out={folder}"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    own = folder if command == "train" else folder / "trial-0000"
    assert f"cannot write {own}" in line and "No space left" in line
    assert f" {checkpoints.newest_step(own / 'checkpoints')}." in line
    assert not list(folder.rglob("*.partial"))
    assert run(shlex.split(line.partition("go on with: shoal")[2])) == 0
    assert len(rows_of(own)) == len(rows_of(finished.folder))
    if command == "train":
        assert untimed(rows_of(own)) == untimed(rows_of(finished.folder))


@pytest.mark.parametrize("command", [train, sweep])
def test_a_folder_that_is_renamed_is_followed(tmp_path, finished, command):
    def rename(row):
        if row["update"] == 3 and (tmp_path / "old").exists():
            (tmp_path / "old").rename(tmp_path / "new")

    waves = {"seeds": 2, "width": 1} if command is sweep else {}
    result = command(out=tmp_path / "old" / "run", callback=rename, **CARTPOLE | waves)
    assert [path.name for path in tmp_path.iterdir()] == ["new"]
    assert result.folder == tmp_path / "new" / "run"
    assert len(read_metrics(result.folder)) == len(finished.metrics) * waves.get("seeds", 1)
    assert evaluate(result.folder, episodes=1)["step"] >= 600


def test_a_folder_that_is_deleted_ends_the_run_and_another_in_its_place_is_left_alone(tmp_path):
    def replace(row):
        if row["update"] == 3:
            shutil.rmtree(tmp_path / "run")
            (tmp_path / "run").mkdir()

    with pytest.raises(RunError, match="was deleted, or moved"):
        train(out=tmp_path / "run", callback=replace, **CARTPOLE)
    assert not list((tmp_path / "run").iterdir())


def test_a_damaged_compilation_cache_costs_only_time(tmp_path):
    code = """if True:
        import jax
        from shoal.launch import use_compilation_cache
        use_compilation_cache()
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        print(jax.jit(lambda x: 2 * x)(21))"""

    def compute():
        variables = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        done = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True)
        assert (done.returncode, done.stdout) == (0, b"42\n")
        (entry,) = (tmp_path / "shoal").glob("*-cache")
        return entry

    compute().write_bytes(b"cut short")
    compute()


@pytest.mark.parametrize("subprocesses", ["never", pytest.param("always", marks=pytest.mark.slow)])
def test_an_environment_that_hangs_is_named_and_the_run_is_saved(tmp_path, subprocesses):
    settings = {"env": "probes:Fault_hang-v0", "env.timeout": 1 if subprocesses == "never" else 15}
    with pytest.raises(RunError, match=r"Fault_hang-v0 hung: step\(\) did not return within 1"):
        train(out=tmp_path, **A2C | settings | {"env.subprocesses": subprocesses})
    assert checkpoints.newest_step(tmp_path / "checkpoints") == rows_of(tmp_path)[-1]["step"] > 0
    assert subprocesses == "always" or "time.sleep(1000)" in (tmp_path / "error.txt").read_text()


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({}, "use --env.num_envs=1 --eval.every=0"),
        ({"env.num_envs": 1}, "Train with --eval.every=0"),
    ],
)
def test_an_environment_with_one_instance_is_told_its_flags_at_the_start(
    tmp_path, settings, advice
):
    settings = A2C | {"env": "quirks:Licensed-v0", "eval.every": 50, "steps": 100} | settings
    settings["env.subprocesses"] = "never"  # The licences are counted within one process.
    with pytest.raises(InputError, match=f"no licence is free.*{advice}"):
        train(out=tmp_path / "run", **settings)
    assert not list(tmp_path.iterdir())
    train(out=tmp_path / "run", **settings | {"env.num_envs": 1, "eval.every": 0})
    assert evaluate(tmp_path / "run", episodes=3)["returns"] == [2, 2, 2]


@pytest.mark.parametrize("env", ["probes:Forever-v0", "device_probes:Forever-device"])
def test_an_evaluation_without_end_shows_progress_and_suggests_a_limit(
    tmp_path, monkeypatch, capsys, caplog, env
):
    monkeypatch.setattr(evaluator, "_FIRST_NOTE_SECONDS", 0)
    monkeypatch.setattr(evaluator, "_NOTE_SECONDS", 0)
    settings = A2C | {"env": env, "steps": 50, "eval.every": 50, "eval.max_steps": 2020}
    assert train(out=tmp_path, **settings).summary["eval_return_so_far"] == 2020
    notes = re.findall(r"0 of 4 episodes have ended.* step ([\d,]+)(.*)", capsys.readouterr().err)
    hinted = {int(step.replace(",", "")): "--env.max_episode_steps" in end for step, end in notes}
    assert any(hinted.values()) and hinted == {step: step > 1000 for step in hinted}
    assert f"{4 if 'device' in env else 1} episode(s) of Forever" in caplog.text


def test_a_long_episode_that_has_a_time_limit_is_not_told_to_get_one(
    tmp_path, monkeypatch, capsys, caplog
):
    monkeypatch.setattr(evaluator, "_FIRST_NOTE_SECONDS", 0)
    monkeypatch.setattr(evaluator, "_NOTE_SECONDS", 0)
    settings = A2C | {"env": "Swimmer-v5", "env.max_episode_steps": 3000, "steps": 50}
    train(out=tmp_path, **settings | {"eval.every": 50, "eval.max_steps": 1200})
    progress = capsys.readouterr().err
    assert re.search(r"0 of 4 episodes have ended.* step 1,\d{3}", progress)
    assert "Raise --eval.max_steps" in caplog.text
    assert "--env.max_episode_steps" not in progress + caplog.text


def test_a_device_observation_that_leaves_its_space_stops_the_run(tmp_path):
    settings = {"env": "device_probes:Shows-device", "env.kwargs.shown": 2}
    with pytest.raises(RunError, match=r"returned 6 in its observation, outside Discrete\(6\)"):
        train(out=tmp_path, **A2C | settings)


@pytest.mark.parametrize("subprocesses", ["never", pytest.param("always", marks=pytest.mark.slow)])
def test_a_run_whose_pipes_have_closed_goes_on_even_if_its_environment_prints(
    tmp_path, subprocesses
):
    settings = A2C | {"env": "quirks:Chatty-v0", "env.subprocesses": subprocesses, "steps": 300}
    reader, writer = os.pipe()
    os.close(reader)
    with shoal(
        "train", *flags(settings), f"--out={tmp_path}", stdout=writer, stderr=writer
    ) as process:
        assert process.wait(240) == 0
    os.close(writer)
    assert json.loads((tmp_path / "summary.json").read_text())["status"] == "finished"
