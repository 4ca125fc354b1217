"""What a released Shoal stored still opens: see stored/make_release_1.py."""

import json
import runpy
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from running import rows_of

from shoal.configs import resolve
from shoal.envs import InputError
from shoal.experiments import evaluate, list_names, report, sweep, train
from shoal.experiments.runs import checkpoints

STORED = Path(__file__).parent / "stored"
behaviour = runpy.run_path(STORED / "make_release_1.py")["behaviour"]
SLOW = pytest.mark.slow


@pytest.fixture
def release(tmp_path):
    folder = tmp_path / "Thesis [2026]"
    with tarfile.open(STORED / "release-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def assert_acts_as_before(folder):
    before = json.loads(folder.with_suffix(".json").read_text())
    np.testing.assert_allclose(behaviour(folder), before, rtol=1e-4, atol=1e-6)


def test_a_run_from_before_the_release_is_scored_and_resumed(tmp_path):
    """It is TRPO on probes:Match-v0, which only its own weights and normaliser can win."""
    folder = Path(shutil.copytree(STORED / "format-1", tmp_path / "run"))
    before, saved = rows_of(folder), summary_of(folder)
    assert checkpoints.load_latest(folder / "checkpoints").record.steps == saved["steps"]
    assert evaluate(folder, episodes=20)["mean_return"] == 1
    assert train(resume=folder, steps=saved["steps"] + 64).summary["final_return"] > 0.9
    assert rows_of(folder)[: len(before)] == before != rows_of(folder)


@pytest.mark.parametrize(
    "name",
    [
        *(f"{agent}-interrupted" for agent in ("trpo", "dqn", "a3c")),
        pytest.param("ppo-interrupted", marks=SLOW),
        *(pytest.param(f"{agent}-finished", marks=SLOW) for agent in ("trpo", "ppo", "dqn", "a3c")),
    ],
)
def test_a_released_run_acts_as_before_is_scored_and_goes_on(release, name):
    folder = release / name
    before, saved = rows_of(folder), summary_of(folder)
    assert_acts_as_before(folder)
    assert evaluate(folder, episodes=2, policy="best")["step"] == (
        saved["best_step"] or saved["steps"]
    )
    longer = {"steps": saved["steps"] + 200} if saved["status"] == "finished" else {}
    summary = train(resume=folder, quiet=True, **longer).summary
    rows = rows_of(folder)
    assert summary["status"] == "finished" and rows[: len(before)] == before != rows
    assert summary["best_eval_return"] >= (saved["best_eval_return"] or 0)
    if "a3c" not in name:  # Its first report may hold a hundred new episodes.
        assert rows[len(before)]["episode_return"] == pytest.approx(saved["final_return"], rel=0.3)
    assert evaluate(folder, episodes=2, policy="last")["step"] == summary["steps"]


@pytest.mark.slow
def test_a_released_sweep_goes_on_and_everything_is_reported(release, tmp_path):
    assert len(report(release, out=tmp_path / "before.html").report["environments"]) == 4
    assert evaluate(release / "sweep-finished", episodes=2, policy="best")["policy"] == "best"
    assert sweep(resume=release / "sweep-finished", quiet=True).having("finished") == 3
    before = rows_of(release / "sweep-interrupted" / "trial-0000")
    assert sweep(resume=release / "sweep-interrupted", quiet=True).having("finished") == 3
    assert rows_of(release / "sweep-interrupted" / "trial-0000")[: len(before)] == before
    both = report(*release.glob("sweep-*"), out=tmp_path / "after.html").report
    configs = both["environments"]["CartPole-v1"]["configs"]
    assert [len(config["folders"]) for config in configs] == [2, 2, 2]


def test_checkpoints_that_were_written_under_brackets_open(release):
    folder, saved = release / "brackets", summary_of(release / "brackets")
    assert not (folder / "checkpoints" / str(saved["steps"]) / "arrays" / "manifest.ocdbt").exists()
    (folder / "summary.json").unlink()
    assert train(resume=folder, quiet=True).summary["params_sha256"] == saved["params_sha256"]


@pytest.mark.parametrize("name", ["wide", "board", "stack"])
def test_a_released_run_keeps_its_reading_of_the_spaces_and_so_does_its_config(release, name):
    assert_acts_as_before(release / name)
    repeated = resolve({}, config=release / name / "config.yaml")
    assert repeated.env.space_rules == 1


@pytest.mark.parametrize("preset", [n[5:] for n in list_names("presets") if n.startswith("trpo/")])
def test_no_preset_changes_a_config_that_the_release_stored(release, preset):
    path = release / "trpo-finished" / "config.yaml"
    tuned, plain = (vars(resolve({}, config=path, preset=name)) for name in (preset, "none"))
    assert tuned == plain | {"preset": preset}


@pytest.mark.parametrize("kept", [0.5, 0.998])
def test_a_released_config_that_was_cut_short_is_refused(release, kept):
    path = release / "trpo-interrupted" / "config.yaml"
    path.write_bytes(text := path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match="cut short"):
        train(resume=path.parent)
    assert path.read_bytes() == text


@pytest.fixture
def second_release(tmp_path):
    with tarfile.open(STORED / "release-2.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize(
    "name",
    [
        *("long pole", "dqn", "privileged", "unmasked", "tiny", "child", "lagging"),
        pytest.param("sac", marks=SLOW),
    ],
)
def test_a_run_of_format_2_scores_as_before_and_goes_on(second_release, name, caplog):
    folder = second_release / name
    returns = runpy.run_path(STORED / "make_release_2.py")["returns"]
    then = json.loads((second_release / f"{name}.json").read_text())
    assert returns(folder) == pytest.approx(then, 1e-3 if name == "sac" else 0)
    before, summary = rows_of(folder), train(resume=folder, quiet=True).summary
    assert summary["status"] == "finished" and "filled again" not in caplog.text
    assert rows_of(folder)[: len(before) - 1] == before[:-1]
    assert resolve({}, config=folder / "config.yaml").env.space_rules == 2


def test_a_population_of_format_2_from_a_runs_config_goes_on(second_release):
    assert sweep(resume=second_release / "pbt", quiet=True).having("finished") == 2
    assert resolve({}, second_release / "pbt" / "best.yaml").env.space_rules == 2


def test_a_sweep_of_format_2_goes_on_and_everything_is_reported(second_release):
    shutil.rmtree(second_release / "pbt")
    assert sweep(resume=second_release / "sweep", quiet=True).having("finished") == 2
    reported = report(second_release, out=second_release / "all.html").report["environments"]
    assert sum(len(each["folders"]) for task in reported.values() for each in task["configs"]) == 10
