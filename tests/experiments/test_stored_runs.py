"""Run folders of every format that has been released still open."""

import json
import shutil
from pathlib import Path

import pytest
from running import rows_of

from shoal.experiments import evaluate, train
from shoal.experiments.runs import checkpoints
from shoal.experiments.runs.folder import FORMAT

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_run_is_scored_and_resumed(tmp_path, version):
    """Each is TRPO on probes:Match-v0, which only its own weights and normaliser can win."""
    folder = Path(shutil.copytree(STORED / f"format-{version}", tmp_path / "run"))
    before, saved = rows_of(folder), json.loads((folder / "summary.json").read_text())
    assert checkpoints.load_latest(folder / "checkpoints").record.steps == saved["steps"]
    assert evaluate(folder, episodes=20)["mean_return"] == 1
    assert train(resume=folder, steps=saved["steps"] + 64).summary["final_return"] > 0.9
    assert rows_of(folder)[: len(before)] == before != rows_of(folder)
