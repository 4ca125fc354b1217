import json
import shutil

import jax
import pytest
from running import SMALL, rows_of, shoal, untimed

from shoal.envs import InputError, RunError
from shoal.experiments import evaluate, train
from shoal.experiments.runs import checkpoints
from shoal.experiments.runs.folder import RunFolder


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("finished") / "run"
    return train(env="CartPole-v1", steps=1000, out=out, **SMALL | {"eval.every": 300})


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "a run")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def newest(folder):
    return max((folder / "checkpoints").iterdir(), key=lambda path: int(path.name))


def test_the_run_folder_describes_the_run(finished):
    folder, rows = finished.folder, rows_of(finished.folder)
    summary = json.loads((folder / "summary.json").read_text())
    assert summary == finished.summary
    assert 1000 <= summary["steps"] == rows[-1]["step"] < 1064
    assert summary["final_return"] == rows[-1]["episode_return"]
    assert summary["best_eval_return"] == max(row.get("eval_return", 0) for row in rows)
    assert [row["update"] for row in rows] == list(range(1, len(rows) + 1))
    assert set(rows[0]) >= {
        *("seconds", "steps_per_second", "rollout_seconds", "update_seconds", "kl", "entropy"),
        *("expected_gain", "actual_gain", "cg_residual", "cg_steps", "backtracks"),
        "explained_variance",
    }
    assert (folder / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert b"episode_return" in next((folder / "tensorboard").iterdir()).read_bytes()
    (launch,) = json.loads((folder / "run.json").read_text())["launches"]
    assert launch["versions"]["jax"] == jax.__version__


def test_the_saved_config_repeats_the_run_and_another_seed_does_not(finished, tmp_path):
    config = finished.folder / "config.yaml"
    again, other = (train(config=config, seed=seed, out=tmp_path / str(seed)) for seed in (0, 1))
    assert untimed(rows_of(again.folder)) == untimed(rows_of(finished.folder))
    assert again.summary["params_sha256"] == finished.summary["params_sha256"]
    assert other.summary["params_sha256"] != finished.summary["params_sha256"]


def test_the_best_policy_is_kept_and_evaluation_changes_nothing(finished):
    before, summary = contents(finished.folder), finished.summary
    best, last = (evaluate(finished.folder, episodes=40, policy=name) for name in ("best", "last"))
    assert (best["step"], last["step"]) == (summary["best_step"], summary["steps"])
    arrays = checkpoints.load_latest(finished.folder / "checkpoints").arrays
    (row,) = [row for row in rows_of(finished.folder) if row["step"] == best["step"]]
    assert arrays["best.version"] == row["update"]
    assert len(best["returns"]) == 40
    assert best["returns"] != evaluate(finished.folder, episodes=40, seed=1)["returns"]
    assert contents(finished.folder) == before


@pytest.mark.slow
def test_resets_are_not_steps_and_a_resumed_host_run_goes_on(tmp_path):
    settings = SMALL | {"env.backend": "envpool", "env.max_episode_steps": 5}
    train(env="CartPole-v1", steps=100, out=tmp_path, **settings)
    train(resume=tmp_path, steps=200, devices=2)
    # 16 rows hold 2 resets, and the next 16 hold 3. A resumed pool starts new episodes.
    assert [row["step"] for row in rows_of(tmp_path)] == [56, 108, 164, 216]
    assert {row["episode_return"] for row in rows_of(tmp_path)} == {5}


@pytest.mark.slow
def test_a_policy_keeps_its_normaliser_in_a_new_process_with_one_environment(tmp_path):
    train(env="probes:Match-v0", steps=3000, out=tmp_path, **SMALL | {"env.num_envs": 8})
    with shoal("evaluate", tmp_path, "--episodes=1", "--json") as process:
        assert json.loads(process.communicate(timeout=240)[0])["returns"] == [1]
    assert evaluate(tmp_path, episodes=30)["mean_return"] == 1


def test_an_episode_without_end_is_cut_off_in_evaluation(tmp_path):
    settings = SMALL | {"eval.every": 50, "eval.max_steps": 70}
    summary = train(env="probes:Forever-v0", steps=50, out=tmp_path, **settings).summary
    assert (summary["final_return"], summary["eval_return"]) == (None, None)
    assert summary["eval_return_so_far"] == 70


def test_frames_train_and_evaluation_plays_whole_unclipped_games(tmp_path):
    settings = SMALL | {"env.frame_size": 24, "network.torso": "small_cnn"}
    train(env="SpaceInvaders-v5", steps=100, devices=2, out=tmp_path, **settings)
    assert all(row["kl"] > 0 for row in rows_of(tmp_path))
    assert all(game % 5 == 0 < game for game in evaluate(tmp_path, episodes=3)["returns"])


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ("probes:Fault_raise-v0", "raised MotorError: the motor burnt out"),
        ("probes:Fault_reward-v0", "non-finite reward"),
        ("probes:Fault_observation-v0", "non-finite observation"),
        ("probes:Fault_huge-v0", "non-finite parameters"),
        ("device_probes:Fault_reward-device", "non-finite reward"),
        ("device_probes:Fault_observation-device", "non-finite observation"),
    ],
)
def test_a_failure_names_its_cause_and_keeps_the_last_good_state(tmp_path, env, cause):
    # On a busy machine, `auto` would take the environment for slow, and give it processes.
    here = {"env.subprocesses": "never"} if env.startswith("probes:") else {}
    with pytest.raises(RunError, match=cause):
        train(env=env, steps=1000, out=tmp_path, **SMALL, **here)
    checkpoint = checkpoints.load_latest(tmp_path / "checkpoints")
    assert checkpoint.record.steps == rows_of(tmp_path)[-1]["step"] > 0
    assert all(
        jax.numpy.isfinite(array).all()
        for name, array in checkpoint.arrays.items()
        if "recent" not in name
    )
    assert json.loads((tmp_path / "summary.json").read_text())["status"] == "failed"


def test_a_best_policy_that_later_training_was_never_compared_with_is_pointed_out(copy, caplog):
    evaluate(copy, episodes=1, policy="best")
    assert "evaluations turned off" not in caplog.text
    train(resume=copy, steps=2000, eval={"every": 0})
    evaluate(copy, episodes=1, policy="best")
    assert caplog.text.count("evaluations turned off") == 1


def test_a_run_is_never_overwritten(copy):
    before = contents(copy)
    with pytest.raises(InputError, match="already holds a run"):
        train(env="CartPole-v1", out=copy, **SMALL)
    with RunFolder(copy).locked(), pytest.raises(InputError, match="in use"):
        train(resume=copy, steps=2000)
    with pytest.raises(InputError, match="already taken"):
        train(resume=copy, steps=10)
    assert train(resume=copy).summary["status"] == "finished"
    assert contents(copy) == before


@pytest.mark.parametrize("name", ["config.yaml", "run.json", "curve.png", "logs/slurm/1.out"])
def test_a_users_own_file_is_never_overwritten(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="would overwrite"):
        train(env="CartPole-v1", out=tmp_path, **SMALL)
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.slow
def test_a_run_resumes_on_other_devices_and_its_schedule_goes_on(copy, finished):
    train(resume=copy, steps=2000, devices=4)
    rows = rows_of(copy)
    first = rows[finished.summary["updates"]]
    assert first["max_kl"] == pytest.approx(0.01 * (1 - 0.9 * finished.summary["steps"] / 2000))
    assert [row["update"] for row in rows] == list(range(1, len(rows) + 1))


@pytest.mark.slow
def test_a_pipelined_run_resumes_with_the_policies_that_had_yet_to_act(tmp_path):
    # Without annealing, a short run is the start of a longer one.
    settings = {"agent": "impala", "agent.rate_decay": 0, "env": "CartPole-v1", "log_every": 1}
    settings |= {"schedule": "pipelined", "actors.lag": 3, "eval.every": 0, "network.hidden": 8}
    whole = train(out=tmp_path / "whole", steps=3000, **settings)
    train(out=tmp_path / "parts", steps=1200, **settings)
    parts = train(resume=tmp_path / "parts", steps=3000)
    assert parts.summary["params_sha256"] == whole.summary["params_sha256"]
    assert [row["lag"] for row in rows_of(parts.folder)][:8] == [0, 1, 2, 3, 3, 3, 3, 3]


def test_a_damaged_checkpoint_gives_way_to_the_one_before(copy, finished, caplog):
    record = newest(copy) / "record.json"
    record.write_text(record.read_text().replace('"updates": 1', '"updates": 2'))
    (copy / "summary.json").unlink()
    with (copy / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"step": 12')
    assert train(resume=copy).summary["params_sha256"] == finished.summary["params_sha256"]
    assert "is damaged" in caplog.text
    assert untimed(rows_of(copy)) == untimed(rows_of(finished.folder))


@pytest.mark.parametrize("damage", ["arrays", "missing", "config", "format"])
def test_a_folder_that_cannot_be_read_is_explained_and_left_alone(copy, damage):
    if damage == "arrays":
        for path in copy.glob("checkpoints/*/arrays.npz"):
            path.write_bytes(path.read_bytes()[:10])
    elif damage == "missing":
        shutil.rmtree(copy / "checkpoints")
    elif damage == "config":
        (copy / "config.yaml").write_text((copy / "config.yaml").read_text().replace("[8]", "[9]"))
    else:
        (copy / "run.json").write_text('{"format": 99}')
    message = {"arrays": "damaged", "missing": "no checkpoint", "config": "does not fit"}
    before = contents(copy)
    for command in (lambda: evaluate(copy), lambda: train(resume=copy, steps=2000)):
        with pytest.raises(InputError, match=message.get(damage, "Upgrade Shoal")):
            command()
    assert contents(copy) == before
