"""Users' hooks: what they change, when they are called, and what a resume keeps of them."""

import os

import jax
import numpy as np
import pytest
import steering
from running import QUICK, SMALL, assert_same_run, rows_of, shoal

from shoal.envs import EnvConfig, InputError, RunError, make_env, with_inputs, with_parameters
from shoal.experiments import evaluate, load, sweep, train

SHORT = QUICK | {"steps": 900, "hook_every": 300, "eval.every": 300}
SLOW = pytest.mark.slow


def evaluations(folder):
    return [row["eval_return"] for row in rows_of(folder) if "eval_return" in row]


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "steering:dial"},
        {"env": "steering:Dial"},
        pytest.param({"env": "steering:dial", "devices": 2}, marks=SLOW),
        pytest.param({"env": "steering:Dial", "env.subprocesses": "always"}, marks=SLOW),
        pytest.param({"env": "steering:Dial", "processes": 2}, marks=SLOW),
        pytest.param({"env": "steering:dial", "agent": "dqn", "replay.device": "cpu"}, marks=SLOW),
    ],
    ids=str,
)
def test_training_evaluation_and_a_resume_follow_a_changed_environment(tmp_path, settings):
    train(out=tmp_path, hooks=[steering.third_level], **SHORT | settings)
    assert evaluations(tmp_path) == [10, 30, 30]
    assert evaluate(tmp_path, episodes=2)["mean_return"] == 30
    assert evaluate(tmp_path, episodes=2, env={"kwargs": {"level": 2.0}})["mean_return"] == 20
    assert train(resume=tmp_path, steps=1800, quiet=True).summary["final_return"] == 30
    assert rows_of(tmp_path)[-1]["env.kwargs.level"] == 3


def test_changes_compile_nothing_and_each_hook_sees_the_latest_evaluation(tmp_path):
    compilations, seen = [], []

    def count(event, seconds, **_):
        compilations.extend([event] * event.endswith("jaxpr_to_mlir_module_duration"))

    def rising(row, memory):
        seen.append((row["step"] // 300, row.get("eval_return"), len(compilations)))
        return {"env.kwargs.level": len(seen), "agent.gamma": 0.5} if len(seen) > 1 else None

    jax.monitoring.register_event_duration_secs_listener(count)
    try:
        run = train(out=tmp_path, env="steering:dial", hooks=[rising], **SHORT | {"steps": 1200})
    finally:
        jax.monitoring.unregister_event_duration_listener(count)
    assert [each[:2] for each in seen] == [(0, None), (1, 10), (2, 20), (3, 30)]
    assert seen[1][2] == seen[-1][2]
    assert load(run.folder).state.hyperparameters.gamma == 0.5
    with pytest.raises(InputError, match="rising"):
        train(resume=tmp_path, steps=1500)


def test_the_best_policy_is_among_those_of_the_present_task(tmp_path):
    settings = SHORT | {"env": "steering:dial", "env.kwargs.level": 5.0, "env.sum_info": "paid"}
    summary = train(out=tmp_path, hooks=[steering.third_level], **settings).summary
    assert (evaluations(tmp_path), summary["best_eval_return"]) == ([50, 30, 30], 30)
    assert summary["eval_info/paid"] == 30


@SLOW
def test_a_hook_that_raises_on_one_rank_leaves_a_checkpoint_of_that_step(tmp_path):
    settings = SHORT | {"env": "steering:dial", "processes": 2, "cluster.restarts": 0}
    with pytest.raises(RunError, match="ZeroDivisionError"):
        train(out=tmp_path, hooks="steering:broken", **settings)
    assert load(tmp_path).step >= 300


@SLOW
def test_a_hook_cannot_change_what_another_rule_sets(tmp_path):
    settings = SMALL | {"env": "CartPole-v1", "quiet": True, "steps": 900}
    settings |= {"hooks": [lambda row, memory: {"agent.max_kl": 0.02}]}
    with pytest.raises(RunError, match="adapt"):
        train(out=tmp_path / "run", adapt={"rule": "reward", "smallest": 64}, **settings)
    pbt = {"search": "pbt", "samples": 2, "vary": {"agent.max_kl": "uniform:0.01:0.1"}}
    assert sweep(out=tmp_path / "sweep", **pbt, **settings).having("failed") == 2


def test_each_trial_of_a_vmapped_sweep_has_its_own_task(tmp_path):
    vary = {"agent.learning_rate": [2e-3, 4e-3]}
    settings = SHORT | {"env": "steering:dial", "agent.rate_decay": 0, "devices": 1}
    sweep(out=tmp_path, vary=vary, hooks="steering:by_rate", **settings)
    assert [evaluations(tmp_path / f"trial-000{n}") for n in (0, 1)] == [[20] * 3, [40] * 3]


def test_a_hook_finishes_its_run_one_update_after_it_asks(tmp_path):
    hooks = [(steering.stop_at, {"step": 300})]
    run = train(out=tmp_path, env="steering:dial", hooks=hooks, **SHORT)
    assert run.summary["finished_by"] == "request"
    assert [row["step"] >= 300 for row in run.metrics[-3:]] == [False, True, True]


@SLOW
def test_a_curriculum_that_is_killed_and_resumed_equals_an_unbroken_one(tmp_path, monkeypatch):
    settings = SHORT | {"env": "CartPole-v1", "steps": 3000, "checkpoint_seconds": 0}
    flags = [f"--{k}={v}" for k, v in (settings | {"hooks": "steering:longer_pole"}).items()]
    for arguments, kill_at, status in [
        ([*flags, f"--out={tmp_path / 'whole'}"], "", 0),
        ([*flags, f"--out={tmp_path / 'broken'}"], "1400", -9),
        ([f"--resume={tmp_path / 'broken'}"], "", 0),
    ]:
        monkeypatch.setitem(os.environ, "KILL_AT", kill_at)
        with shoal("train", *arguments) as process:
            assert process.wait(240) == status, process.communicate()
    assert_same_run(tmp_path / "whole", tmp_path / "broken", 0)
    assert rows_of(tmp_path / "broken")[-1]["env.kwargs.length"] == 3


def test_a_traced_parameter_gives_the_steps_of_an_environment_that_was_built_with_it():
    def third_observation(env):
        state, _ = env.reset(key := jax.random.key(0))
        for _ in range(3):
            state, step = env.step(state, np.int32(1), key)
        return step.observation

    env, values = with_inputs(make_env(EnvConfig("CartPole-v1"))), {"length": 2.0, "masscart": 3.0}
    traced = jax.jit(lambda values: third_observation(with_parameters(env, values)))
    built = make_env(EnvConfig("CartPole-v1", kwargs=values))
    np.testing.assert_allclose(traced({**env.inputs, **values}), third_observation(built), 1e-5)


@pytest.mark.parametrize(
    ("env", "answer", "named"),
    [
        ("steering:dial", {"env.kwargs.levl": 2}, "level"),
        ("steering:dial", {"env.kwargs.size": 2}, "size"),
        ("steering:dial", {"env.kwargs.level": [1, 2]}, "level"),
        ("steering:dial", {"agent.gamma": 2}, "gamma"),
        ("steering:dial", {"agent.rollout_length": 8}, "rollout_length"),
        ("steering:dial", True, "True"),
        ("steering:dial", {"env.kwargs.unread": 2}, "unread"),
        ("steering:Dial", {"env.kwargs.fixed": 2}, "fixed"),
        ("steering:Dial", {"env.kwargs.level": "high"}, "steering:Dial"),
        ("steering:Dial", {"env.kwargs.levl": 2}, "level"),
    ],
    ids=str,
)
def test_a_change_that_cannot_be_made_fails_the_run_and_is_not_kept(tmp_path, env, answer, named):
    with pytest.raises(RunError, match=named):
        train(out=tmp_path, env=env, hooks=[lambda row, memory: answer], **SHORT)
    assert evaluate(tmp_path, episodes=1, greedy=True)["mean_return"] == 10


@pytest.mark.parametrize(
    "settings",
    [{"hooks": "steering:absent"}, {"hooks": "steering:stop_at"}, {"agent": "a3c"}],
    ids=str,
)
def test_a_hook_that_cannot_be_called_is_refused_before_a_run_begins(tmp_path, settings):
    with pytest.raises(InputError, match="hook"):
        train(out=tmp_path, env="steering:dial", **SHORT | {"hooks": "steering:by_rate"} | settings)
    assert not list(tmp_path.iterdir())
