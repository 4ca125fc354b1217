"""Runs with a replay buffer: stopping, resuming elsewhere, and sweeping."""

import json
import shutil
import types

import numpy as np
import pytest
from running import assert_same_run, rows_of, shoal, untimed, wait_until

from shoal.configs import resolve
from shoal.envs import InputError, RunError
from shoal.experiments import load, sweep, train
from shoal.experiments.runs import checkpoints
from shoal.experiments.runs.record import Record
from shoal.experiments.training import pacing
from shoal.launch.replay import placed, sizing

slow = pytest.mark.slow
SMALL = {"env.num_envs": 4, "network.hidden": "8", "eval.every": 0, "log_every": 1}
SMALL |= {"agent.rollout_length": 4, "agent.replay_start": 100, "agent.replay_size": 300}
SMALL |= {"agent.batch_size": 16, "agent.minibatches": 2, "agent.rate_decay": 0}
DQN = SMALL | {"agent": "dqn", "env": "CartPole-v1", "agent.explore_share": 0}
DQN |= {"agent.n_step": 3, "agent.prioritized": True, "agent.importance_exponent": 1}
SAC = SMALL | {"agent": "sac", "env": "Pendulum-v1"}
ON_HOST = DQN | {"env.backend": "envpool"}


def saved_buffer(folder):
    """Its arrays, joined over its files. Rings are padded to the longest."""
    (replay,) = folder.glob("checkpoints/*/replay")
    files = sorted(replay.iterdir(), key=lambda path: int(path.name.partition("-")[0]))
    parts = [dict(np.load(path)) for path in files]

    def joined(name):
        longest = np.max([part[name].shape for part in parts], axis=0)[1:]
        pads = [[(0, 0), *((0, n) for n in longest - part[name].shape[1:])] for part in parts]
        return np.concatenate([np.pad(p[name], pad) for p, pad in zip(parts, pads, strict=True)])

    return {name: joined(name) for name in parts[0]}


def assert_same_buffer(folder, other, tolerance):
    expected = saved_buffer(other)
    for name, array in saved_buffer(folder).items():
        np.testing.assert_allclose(array, expected.pop(name), tolerance, tolerance, err_msg=name)
    assert not expected


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(**DQN, steps=1000, quiet=True, out=tmp_path_factory.mktemp("unbroken"))


def test_a_resumed_run_goes_on_bit_for_bit_with_its_buffer(tmp_path, unbroken, monkeypatch):
    """It stops before learning has begun, before the ring is full, and after it has wrapped."""
    monkeypatch.setattr(placed, "_PART_BYTES", 1)  # A file for each environment.
    train(**DQN, steps=50, quiet=True, out=tmp_path)
    for steps in (200, 700, 1000):
        summary = train(resume=tmp_path, steps=steps, quiet=True).summary
    assert summary["params_sha256"] == unbroken.summary["params_sha256"]
    assert untimed(rows_of(tmp_path)) == untimed(rows_of(unbroken.folder))
    assert_same_buffer(tmp_path, unbroken.folder, 0)
    assert len(list(tmp_path.glob("checkpoints/*/replay/*"))) == 4


@slow
@pytest.mark.parametrize("settings", [DQN, SAC], ids=["dqn", "sac"])
def test_so_does_one_that_is_killed_and_then_terminated(tmp_path, settings):
    # Long enough to outlast the wait after the first save, which is 100 times that save's cost.
    settings = settings | {"steps": 1_500_000, "log_every": 100, "agent.rate_decay": 1}
    folder, flags = tmp_path / "run", [f"--{key}={value}" for key, value in settings.items()]
    with shoal("train", *flags, "--checkpoint_seconds=0", f"--out={folder}") as process:
        wait_until(lambda: checkpoints.newest_step(folder / "checkpoints"), process)
        process.kill()
    killed_at = checkpoints.newest_step(folder / "checkpoints")
    later = checkpoints.load_latest(folder / "checkpoints").record.updates // 100 * 100 + 300
    with shoal("train", f"--resume={folder}") as process:
        launches = folder / "run.json"
        wait_until(lambda: launches.read_text().count("from_step") == 2, process)
        wait_until(lambda: f'"update": {later},' in (folder / "metrics.jsonl").read_text(), process)
        process.terminate()
        assert "buffer" not in process.communicate(timeout=120)[1]
    assert 0 < killed_at < checkpoints.newest_step(folder / "checkpoints") < settings["steps"]
    resumed, straight = train(resume=folder), train(**settings, out=tmp_path / "straight")
    assert resumed.summary["params_sha256"] == straight.summary["params_sha256"]
    assert untimed(resumed.metrics) == untimed(straight.metrics)


@slow
def test_it_resumes_on_more_shards_and_then_on_fewer(tmp_path, unbroken):
    train(**DQN, steps=200, quiet=True, out=tmp_path)
    train(resume=tmp_path, steps=600, devices=4, quiet=True)
    assert len(list(tmp_path.glob("checkpoints/*/replay/*"))) == 4
    train(resume=tmp_path, steps=1000, devices=1, quiet=True)
    assert_same_buffer(tmp_path, unbroken.folder, 1e-3)
    np.testing.assert_allclose(rows_of(tmp_path)[-1]["q"], unbroken.metrics[-1]["q"], 1e-3)


@slow
@pytest.mark.parametrize(
    "settings", [DQN, SAC, ON_HOST, ON_HOST | {"replay.device": "cpu"}], ids=range(4)
)
def test_two_processes_save_their_own_shards_and_equal_two_devices(tmp_path, settings):
    for name, spread in (("processes", "devices"), ("devices", "processes")):
        train(**settings, steps=400, out=tmp_path / name, **{name: 2})
        train(resume=tmp_path / name, steps=800, **{name: 1, spread: 2})
    assert_same_buffer(tmp_path / "processes", tmp_path / "devices", 1e-5)
    np.testing.assert_allclose(
        *([r.get("q", 0) for r in rows_of(f)] for f in tmp_path.iterdir()), 1e-5
    )
    assert len(list(tmp_path.glob("devices/checkpoints/*/replay/*"))) == 2


@slow
def test_a_buffer_in_the_hosts_memory_gives_the_same_run(tmp_path):
    for device in ("auto", "cpu"):
        train(**ON_HOST, steps=400, devices=2, replay={"device": device}, out=tmp_path / device)
    assert_same_run(tmp_path / "auto", tmp_path / "cpu", 1e-6)
    assert_same_buffer(tmp_path / "auto", tmp_path / "cpu", 1e-6)


@pytest.mark.slow
def test_no_transition_joins_the_episodes_before_and_after_a_resume_on_the_host(tmp_path):
    """The clock shows 0 to 4, so a true step always adds 1."""
    train(**DQN | {"env": "probes:Clock-v0", "agent.rollout_length": 3}, steps=12, out=tmp_path)
    for steps in (24, 36, 200):
        train(resume=tmp_path, steps=steps, quiet=True)
    buffer = saved_buffer(tmp_path)
    assert buffer["steps.valid"].sum() == rows_of(tmp_path)[-1]["step"]
    moves = np.diff(buffer["frames"], axis=1)
    assert (moves[buffer["steps.valid"][:, : moves.shape[1]]] == 1).all()


@pytest.mark.parametrize(
    "loss",
    [
        "checksum",
        *(pytest.param(n, marks=pytest.mark.slow) for n in ("not saved", "no file holds")),
    ],
)
def test_a_buffer_that_is_lost_is_filled_again_with_a_warning(tmp_path, caplog, loss):
    train(**DQN, steps=200, replay={"save": loss != "not saved"}, quiet=True, out=tmp_path)
    files, before = list(tmp_path.glob("checkpoints/*/replay/*")), len(rows_of(tmp_path))
    assert bool(files) == (loss != "not saved")
    for file in files:
        data = bytearray(file.read_bytes())
        data[500] ^= 1
        file.write_bytes(data) if loss == "checksum" else file.unlink()
    rows = train(resume=tmp_path, steps=400, quiet=True).metrics[before:]
    assert loss in caplog.text and "will be filled again" in caplog.text
    assert ["q" in row for row in rows[:8]] == [False] * 6 + [True] * 2


@slow
def test_a_buffer_that_holds_the_cause_of_a_failure_is_not_saved(tmp_path):
    with pytest.raises(RunError, match="non-finite reward"):
        train(**DQN | {"env": "device_probes:Fault_reward-device"}, steps=400, out=tmp_path)
    assert checkpoints.newest_step(tmp_path / "checkpoints") == 160
    assert not list(tmp_path.glob("checkpoints/*/replay"))


@pytest.mark.slow
def test_a_run_that_goes_back_one_checkpoint_finds_its_buffer(tmp_path, unbroken, monkeypatch):
    """As a member of population-based training does after a kill amid the members' saves."""
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "drop_older_buffers", lambda _: None)  # As if it was killed.
        for settings in (DQN | {"out": tmp_path, "steps": 200}, {"resume": tmp_path, "steps": 400}):
            train(**settings, quiet=True)
    newest = checkpoints.newest_step(tmp_path / "checkpoints")
    (tmp_path / "checkpoints" / str(newest)).rename(tmp_path / "checkpoints" / ".replay-left")
    summary = train(resume=tmp_path, steps=1000, quiet=True).summary
    assert summary["params_sha256"] == unbroken.summary["params_sha256"]
    assert not list(tmp_path.glob("checkpoints/.replay*"))


def test_a_buffer_of_another_size_is_not_read_as_this_one(tmp_path, unbroken):
    folder = shutil.copytree(unbroken.folder, tmp_path / "run")
    (file,) = folder.glob("checkpoints/*/replay/*")
    arrays = dict(np.load(file))
    np.savez(file, **arrays | {"steps.valid": arrays["steps.valid"][:, :-1]})
    with pytest.raises(InputError, match=r"replay buffer's .* does not fit"):
        train(resume=folder, steps=2000)


def test_a_buffer_that_the_disk_cannot_hold_is_refused_with_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=10**9))
    settings = {"agent": "dqn", "env": "Pong-v5", "preset": "atari", "agent.replay_size": "100k"}
    for command, more in ((train, {}), (train, {"processes": 2}), (sweep, {"seeds": 2})):
        size = "2.9" if command is sweep else "1.4"
        with pytest.raises(InputError, match=rf"{size} GB.* 1.0 GB free.*--replay.save=false"):
            command(**settings, **more, out=tmp_path / "run")
        assert not list(tmp_path.iterdir())


def test_a_buffer_goes_to_the_host_only_if_a_gpu_has_no_room():
    def mesh_of(gpus):
        gpu = types.SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": 8e9})
        mesh = types.SimpleNamespace(local_devices=[gpu] * gpus, size=gpus)
        mesh.local_mesh = mesh
        return mesh

    config = resolve(DQN).replay
    assert [sizing.kept_in_host_memory(config, 7e9 / n, mesh_of(n)) for n in (1, 2)] == [
        True,
        False,
    ]


def test_a_save_with_a_buffer_is_followed_by_a_wait_of_100_times_its_cost(monkeypatch):
    clock = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(pacing, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    pace = pacing.Pacing(resolve(DQN))
    for cost, wait in ((0.1, 60), (9.0, 900)):
        pace.saved(cost)
        clock.now += wait - 1
        assert not pace.plan(Record(), stop=False).save
        clock.now += 2
        assert pace.plan(Record(), stop=False).save


@slow
@pytest.mark.parametrize("settings", [DQN, SAC], ids=["dqn", "sac"])
def test_a_sweeps_trials_are_vmapped_and_each_is_the_lone_run(tmp_path, settings):
    """They wait for evaluations at different updates, as their episodes differ."""
    settings = settings | {"steps": 600, "eval.every": 150, "eval.episodes": 2}
    sweep(**settings, vary={"agent.learning_rate": [1e-3, 1e-2]}, seeds=2, out=tmp_path / "sweep")
    trial = tmp_path / "sweep" / "trial-0003"
    assert json.loads((trial / "run.json").read_text())["launches"][0]["vmapped"] == 4
    train(config=trial / "config.yaml", out=tmp_path / "alone")
    assert_same_buffer(trial, tmp_path / "alone", 1e-3)
    np.testing.assert_allclose(rows_of(trial)[-1]["q"], rows_of(tmp_path / "alone")[-1]["q"], 1e-3)


@slow
def test_population_based_training_copies_buffers_with_their_environments(tmp_path):
    settings = DQN | {
        "env": "device_probes:Clock-device",
        "vary": {"agent.learning_rate": "loguniform:1e-4:1e-2"},
    }
    sweep(**settings, search="pbt", samples=4, pbt_every=70, steps=220, out=tmp_path)
    for trial in tmp_path.glob("trial-*"):
        buffer = saved_buffer(trial)
        moves = np.diff(buffer["frames"], axis=1)
        assert (moves[buffer["steps.valid"][:, : moves.shape[1]]] == 1).all()
        assert buffer["steps.valid"].sum() >= 220


@slow
def test_sac_starts_from_a_run_with_its_critics_as_targets(tmp_path):
    train(**SAC, steps=400, out=tmp_path / "parent")
    train(start_from=tmp_path / "parent", steps=16, out=tmp_path / "child")
    parent, child = (load(tmp_path / name).state for name in ("parent", "child"))
    assert parent.params["temperature"] == child.params["temperature"] != 0
    kernel = parent.params["critic"]["second"]["Dense_0"]["kernel"]
    np.testing.assert_array_equal(child.target["critic"]["second"]["Dense_0"]["kernel"], kernel)
