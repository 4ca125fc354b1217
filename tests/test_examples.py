import json
import re
from pathlib import Path

import chex
import jax
import pytest

from shoal.experiments import evaluate, load, sweep, train
from shoal.experiments.cli import run


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def code_cells(name):
    notebook = json.loads((Path(__file__).parent.parent / "examples" / name).read_text())
    return ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]


def executed(notebook):
    names = {}
    for cell in code_cells(notebook):
        exec(cell, names)
    return names


@pytest.mark.slow
def test_one_vmap_trains_eight_seeds_for_each_of_three_trust_regions():
    assert len(code_cells("many_runs.ipynb")[0].splitlines()) < 15
    names = executed("many_runs.ipynb")
    returns = names["metrics"]["episode_return"][:, 7].reshape(3, 8)  # Before any run can falter.
    assert len(set(returns.ravel().tolist())) == 24
    assert returns[0].max() < returns[1:].min() and (names["scores"] > 400).all()
    assert (names["metrics"]["kl"].max(axis=1) <= names["max_kls"]).all()


@pytest.mark.slow
def test_envpool_feeds_the_pure_update():
    names = executed("envpool_update.ipynb")
    assert names["trajectory"].observation.shape == (129, 4, 4, 42, 42)
    assert all(0 < row["kl"] < 0.1 for row in names["history"])
    assert names["history"][-1]["learning_rate"] < names["history"][0]["learning_rate"] / 4
    assert all(-21 <= score <= -15 for score in names["collector"].episode_returns)


def test_the_hand_written_loop_learns_and_begins_alike_on_one_device_and_two():
    names = executed("training_loop.ipynb")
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


RND = {"agent": "rnd:RND", "env": "CartPole-v1", "env.num_envs": 4, "agent.rollout_length": 16}
RND |= {"network.hidden": 8, "eval.every": 0, "agent.rate_decay": 0, "steps": 600, "quiet": True}


def test_the_variant_is_short_and_grows_familiar_with_what_it_sees():
    import rnd

    assert len(Path(rnd.__file__).read_text().splitlines()) < 60
    rows = train(**RND | {"steps": 3000}).metrics
    assert rows[-1]["novelty"] < rows[1]["novelty"] / 3


@pytest.mark.slow
def test_the_variant_is_the_same_alone_in_a_sweep_on_two_processes_and_resumed(monkeypatch):
    def weights(folder):
        state = load(folder).state
        return jax.tree.leaves((state.params, state.own))

    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent.parent / "examples"))
    alone = weights(train(**RND).folder)
    sweep(**RND, vary={"agent.curiosity": [1.0, 0.0]}, devices=1, out="sweep")
    assert json.loads(Path("sweep/trial-0000/run.json").read_text())["launches"][0]["vmapped"] == 2
    train(**RND, processes=2, out="ranks")
    train(**RND | {"steps": 300}, out="resumed")
    train(resume="resumed", steps=600, quiet=True)
    for folder in ("sweep/trial-0000", "ranks", "resumed"):
        chex.assert_trees_all_close(weights(folder), alone, rtol=1e-3, atol=1e-4)
    assert (
        max(abs(a - b).max() for a, b in zip(weights("sweep/trial-0001"), alone, strict=True))
        > 1e-2
    )
