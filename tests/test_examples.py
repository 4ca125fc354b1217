import json
import re
from pathlib import Path

import pytest

from shoal.experiments import evaluate
from shoal.experiments.cli import run


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_notebook_learns_and_begins_alike_on_one_device_and_two():
    notebook = Path(__file__).parent.parent / "examples" / "training_loop.ipynb"
    names = {}
    for cell in json.loads(notebook.read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["together"][0] == pytest.approx(names["alone"][0], rel=0.01)
    for history in (names["alone"], names["together"]):
        assert history[-1][1] < history[0][1] / 5


def test_the_natural_gradient_fits_what_descent_does_not():
    import natural_gradient

    natural, descent = natural_gradient.main()
    assert natural < descent - 0.01


def test_the_custom_problem_is_learnt_loaded_and_filmed(tmp_path):
    import custom_problem
    import imageio_ffmpeg

    assert custom_problem.main(steps=12_000) >= 0.55
    (folder,) = (tmp_path / "runs").iterdir()
    assert "custom_problem:Compass" in (folder / "config.yaml").read_text()
    result = evaluate(folder, episodes=30, video="films/play.mp4")
    assert result["mean_return"] > 0.75
    steps = 1 + round((1 - result["video_return"]) / 0.05)
    assert imageio_ffmpeg.count_frames_and_secs("films/play.mp4")[0] == steps + 1


def test_the_new_agent_learns_on_two_devices(tmp_path):
    import reinforce

    (command,) = re.findall(r"^ +shoal (.*--devices=2)$", reinforce.__doc__, re.MULTILINE)
    assert run([*command.split(), "--out=run"]) == 0
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["final_return"] >= 475
