import shutil
import signal

import jax
import numpy as np
import pytest
from running import QUICK, SMALL, assert_same_run, rows_of
from tensorboardX.proto.event_pb2 import Event

from shoal.agents import ALGORITHMS, a2c
from shoal.configs import resolution
from shoal.envs import InputError
from shoal.experiments import evaluate, load, read_metrics, sweep, train
from shoal.experiments.cli import run
from shoal.experiments.runs.samples import Sampler
from shoal.experiments.sweeping import options
from shoal.launch.machine import memory
from shoal.launch.runner import MeshRunner, device_source, populations


def count_compilations(monkeypatch):
    widths, build = [], MeshRunner.__init__

    def counted(self, setup, layout):
        widths.extend(filter(None, [layout.population]))
        build(self, setup, layout)

    monkeypatch.setattr(MeshRunner, "__init__", counted)
    return widths


@pytest.mark.parametrize(
    "settings",
    [
        {"agent.max_kl": 0.03},
        pytest.param(
            {"agent": "ppo", "agent.clip": 0.1, "network.memory": "gru", "schedule": "pipelined"},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            {"agent": "pqn", "agent.trace_lambda": 0.5, "network.memory": "lstm"},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_member_equals_the_run_made_alone_and_resumes_as_one(
    x64, tmp_path, monkeypatch, settings
):
    shared = {key: SMALL[key] for key in SMALL if "critic" not in key or "agent" not in settings}
    shared |= {"env": "CartPole-v1", "steps": 250, "quiet": True} | settings
    (key,) = (key for key in settings if key.startswith("agent."))
    value, widths, seen = shared.pop(key), count_compilations(monkeypatch), []
    monkeypatch.setattr(
        device_source, "_ROWS_IN_A_CPU_BLOCK", 64
    )  # So each device loops over its runs.
    result = sweep(
        **shared,
        out=tmp_path / "s",
        vary={key: [0.2, value]},
        seeds=3,
        devices=2,
        width=4,
        callback=seen.append,
    )
    assert widths == [4] and result.having("finished") == 6
    assert sorted(seen, key=lambda row: row["trial"]) == read_metrics(result.folder)

    member = result.folder / "trial-0005"  # It was in the second wave.
    alone = train(**shared, **{key: value}, seed=2, out=tmp_path / "alone")
    assert len(alone.metrics) > 3
    assert_same_run(member, alone.folder, 1e-6)
    for folder in (member, alone.folder):
        train(resume=folder, steps=400, quiet=True)
    assert_same_run(member, alone.folder, 1e-5)


def test_a_nan_harms_no_other_trial_and_an_interrupted_sweep_resumes(tmp_path, capsys):
    settings = QUICK | {"env": "CartPole-v1", "steps": 1000, "eval.every": 300, "devices": 1}
    vary = {"agent.learning_rate": [1e-3, 1e30, 1e-2]}
    whole = sweep(**settings, out=tmp_path / "whole", vary=vary)
    statuses = {row["trial"]: (row["status"], row["rank"]) for row in whole.trials}
    assert statuses["trial-0001"] == ("failed", 3) and whole.having("finished") == 2
    assert "non-finite" in whole.trials[-1]["error"]
    best = rows_of(whole.best)[-1]["episode_return"]
    assert best == max(row["final_return"] for row in whole.trials[:2])
    assert evaluate(whole.folder, episodes=4)["step"] == load(whole.best).step
    assert (whole.folder / "best.yaml").read_text() == (whole.best / "config.yaml").read_text()

    def interrupt(row):
        if (row["update"], row["trial"]) == (3, "trial-0000"):
            signal.raise_signal(signal.SIGINT)

    vary["agent.learning_rate"][1] = 1e-4
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    with pytest.raises(KeyboardInterrupt):
        sweep(**settings, out=tmp_path / "cut", vary=vary, callback=interrupt)
    assert 3 <= len(rows_of(tmp_path / "cut" / "trial-0002")) < len(rows_of(whole.best))
    assert run(["sweep", f"--resume={tmp_path / 'cut'}"]) == 0
    assert "3 of 3 trials finished" in capsys.readouterr().out
    for name in ("trial-0000", "trial-0002"):
        assert_same_run(tmp_path / "cut" / name, whole.folder / name, 0)


def test_an_agent_that_raises_fails_only_its_own_trials(tmp_path, monkeypatch):
    def make(*arguments):
        return a2c.make(*arguments)._replace(update=lambda *_: 1 / 0)

    monkeypatch.setitem(ALGORITHMS, "buggy", ALGORITHMS["a2c"]._replace(make=make))
    settings = QUICK | {"env": "CartPole-v1", "steps": 10, "agent": "buggy"}
    (trial,) = sweep(**settings, out=tmp_path).trials
    assert (trial["status"], trial["error"]) == ("failed", "ZeroDivisionError: division by zero")
    with pytest.raises(InputError, match=r"would overwrite .*sweep.json"):
        train(**settings, out=tmp_path)


def test_a_group_is_cut_to_fit_memory_and_keys_in_a_state_are_kept(tmp_path, monkeypatch):
    widths = count_compilations(monkeypatch)
    monkeypatch.setattr(populations, "share_of_memory", lambda *_: widths[-1] / 6.5)
    result = sweep(
        **QUICK, env="device_probes:Keyed-device", steps=60, seeds=5, devices=1, out=tmp_path
    )
    assert widths == [5, 3] and result.having("finished") == 5
    assert len({row["final_return"] for row in result.trials}) == 5


def test_a_programs_share_of_memory_is_xlas_account(monkeypatch):
    monkeypatch.setattr(memory, "host_memory", lambda: 80_000)
    program = jax.jit(lambda x: x + 1).lower(np.zeros(1000, np.float32)).compile()
    assert memory.share_of_memory(program, jax.make_mesh((1,), ("shards",))) == 0.1


def test_other_back_ends_run_in_a_pool_that_outlives_a_crash(tmp_path):
    seen, vary = [], {"env.kwargs.fault": [None, "die"]}
    settings = QUICK | {"env": "probes:Endless-v0", "steps": 300, "env.subprocesses": "never"}
    result = sweep(**settings, vary=vary, out=tmp_path, callback=seen.append)
    good, dead = result.trials
    assert (good["status"], good["final_return"]) == ("finished", 5)
    assert dead["status"] == "failed" and "ended with status 1" in dead["error"]
    assert sorted(seen, key=lambda row: row["trial"]) == read_metrics(tmp_path)
    assert '"cores": 1,' in (result.best / "run.json").read_text()


@pytest.mark.slow
def test_a_search_runs_in_rounds_on_one_program(tmp_path, monkeypatch):
    widths, vary = count_compilations(monkeypatch), {"agent.learning_rate": "loguniform:1e-5:1e-2"}
    settings = QUICK | {"env": "CartPole-v1", "steps": 200, "search": "optuna", "samples": 10}
    result = sweep(**settings, vary=vary, out=tmp_path)
    assert widths == [4] and result.having("finished") == 10
    assert sweep(resume=tmp_path) == result


def test_a_preset_that_is_retuned_halfway_does_not_reach_later_trials(tmp_path, monkeypatch):
    vary = {"agent.learning_rate": [1e-3, 2e-3]}
    sweep(**QUICK | {"env": "CartPole-v1", "steps": 200}, vary=vary, out=tmp_path)
    second = tmp_path / "trial-0001"
    expected = load(second).config
    shutil.rmtree(second)
    layer, retuned = resolution.preset_layer, {"agent.gamma": 0.5, "network.critic_width": 0.5}
    monkeypatch.setattr(resolution, "preset_layer", lambda *names: layer(*names) | retuned)
    assert sweep(resume=tmp_path, quiet=True).having("finished") == 2
    assert load(second).config == expected and expected.agent.gamma != 0.5


def test_a_trial_that_is_refused_as_it_opens_says_why(tmp_path, monkeypatch):
    def refuse(*_):
        raise InputError("its code has changed")

    result = sweep(**QUICK, env="CartPole-v1", steps=200, devices=1, out=tmp_path)
    (result.best / "summary.json").unlink()
    monkeypatch.setattr(Sampler, "require_resumable", refuse)
    (trial,) = sweep(resume=tmp_path, quiet=True).trials
    assert (trial["status"], trial["error"]) == ("failed", "its code has changed")


def test_a_wide_sweep_leaves_curves_and_events_until_they_are_asked_for(tmp_path, monkeypatch):
    def having(name):
        return sorted(path.parent for path in tmp_path.glob(f"trial-*/{name}"))

    def steps_in_events(trial):
        steps = []
        for path in sorted(
            (trial / "tensorboard").iterdir(), key=lambda path: path.suffix.zfill(9)
        ):
            data = path.read_bytes()
            while data:
                end = 12 + int.from_bytes(data[:8], "little")
                event, data = Event.FromString(data[12:end]), data[end + 4 :]
                steps += [event.step] * event.HasField("summary")
        return steps

    monkeypatch.setattr(options, "_FEW_TRIALS", 2)
    result = sweep(**QUICK, env="CartPole-v1", steps=200, seeds=3, devices=1, out=tmp_path)
    assert having("curve.png") == having("tensorboard") == [result.best]
    other = next(trial for trial in having("summary.json") if trial != result.best)
    train(resume=other, steps=300, quiet=True)
    sweep(resume=tmp_path, extras="all", quiet=True)
    assert having("curve.png") == having("summary.json")
    for trial in having("summary.json"):
        assert steps_in_events(trial) == [row["step"] for row in rows_of(trial)]


def test_a_width_that_is_begun_after_a_resume_gets_its_own_rollouts(tmp_path):
    settings = {
        key: QUICK[key] for key in QUICK if key not in ("env.num_envs", "agent.rollout_length")
    }
    sweep(**settings, env="CartPole-v1", steps=200, vary={"env.num_envs": [16, 32]}, out=tmp_path)
    shutil.rmtree(tmp_path / "trial-0001")
    sweep(resume=tmp_path, quiet=True)
    assert [load(tmp_path / f"trial-000{n}").config.agent.rollout_length for n in (0, 1)] == [16, 8]
