"""Trials on envpool share one program for their updates, and one pool for their evaluations."""

import json

import numpy as np
import pytest
from running import QUICK, assert_same_run, rows_of

from shoal.envs import RunError
from shoal.experiments import sweep, train
from shoal.experiments.sweeping import running
from shoal.launch.evaluation import Validation
from shoal.launch.machine import memory
from shoal.launch.rollouts.compiled import CompiledActor
from shoal.launch.runner import MeshRunner

SHORT = QUICK | {"env": "CartPole-v1", "env.backend": "envpool"}


def test_a_member_equals_the_run_made_alone_though_others_wait_or_fail(tmp_path, monkeypatch):
    """Resets are not steps, so the runs come to their evaluations after different updates."""
    monkeypatch.setattr(running, "usable_threads", lambda: 2)  # One core would take only two runs.
    settings = SHORT | {"steps": 600, "eval.every": 185, "eval.greedy": False}
    vary = {"agent.learning_rate": [1e-3, 1e30, 1e-2]}
    result = sweep(**settings, out=tmp_path / "s", vary=vary, seeds=2, devices=2, width=4)
    assert (result.having("finished"), result.having("failed")) == (4, 2)
    members = [result.folder / f"trial-000{number}" for number in (0, 1, 4, 5)]
    evaluated = [[row["update"] for row in rows_of(m) if "eval_return" in row] for m in members]
    assert evaluated[0] != evaluated[1] or evaluated[2] != evaluated[3]
    assert json.loads((members[0] / "run.json").read_text())["launches"][0]["vmapped"] == 4
    alone = train(**settings, **{"agent.learning_rate": 1e-2}, seed=1, out=tmp_path / "alone")
    assert_same_run(members[-1], alone.folder, 1e-3)


def test_an_environment_that_fails_ends_only_its_own_trial(tmp_path, monkeypatch):
    rollout, actors = CompiledActor._rollout, []

    def spoiled(self, record, *arguments):
        actors.append(self)
        if self is actors[0] and actors.count(self) == 2:
            record = record._replace(observations=record.observations * np.nan)
        return rollout(self, record, *arguments)

    monkeypatch.setattr(CompiledActor, "_rollout", spoiled)
    result = sweep(**SHORT, steps=200, seeds=2, devices=1, out=tmp_path)
    bad, good = sorted(result.trials, key=lambda trial: trial["status"])
    assert good["status"] == "finished" and "non-finite observation" in bad["error"]


def test_an_evaluation_that_fails_ends_only_its_own_trial(tmp_path, monkeypatch):
    means = Validation.means

    def failing(self, evaluator, state, runs, *rest):
        if any(seed == 1 for seed, _ in runs):
            raise RunError("it broke")
        return means(self, evaluator, state, runs, *rest)

    monkeypatch.setattr(Validation, "means", failing)
    result = sweep(**SHORT | {"eval.every": 200}, steps=200, seeds=2, devices=1, out=tmp_path)
    assert {(t["seed"], t["status"]) for t in result.trials} == {(0, "finished"), (1, "failed")}


def test_no_more_runs_open_at_once_than_memory_holds(monkeypatch):
    monkeypatch.setattr(memory, "host_memory", lambda: 4 * 64 * 3500)
    monkeypatch.setattr(memory, "_bytes_per_env", lambda env: 1000)
    assert [memory.runs_whose_simulators_fit(None, n, 8) for n in (4, 64, 640)] == [8, 3, 1]


def test_a_copy_in_a_population_has_its_parents_weights_and_begins_new_episodes(
    tmp_path, monkeypatch
):
    copy, checked = MeshRunner.copy_runs, []

    def checking(self, parents):
        copy(self, parents)
        for child, parent in parents.items():
            own, theirs = self.fetch([child, parent])
            np.testing.assert_equal(own.agent.params, theirs.agent.params)
            assert not own.running_lengths.any() and theirs.running_lengths.any()
            assert np.abs(self.source._pool._actors[child]._actors.observation).max() <= 0.05
            checked.append(child)

    monkeypatch.setattr(MeshRunner, "copy_runs", checking)
    search = {
        "search": "pbt",
        "samples": 4,
        "vary": {"agent.learning_rate": "loguniform:1e-4:1e-2"},
    }
    result = sweep(**SHORT, **search, steps=900, pbt_every=300, devices=1, out=tmp_path)
    assert result.having("finished") == 4 and checked
    for trial in result.trials:  # CartPole pays 1 at each step.
        last = rows_of(tmp_path / trial["trial"])[-1]
        assert last["episode_return"] == pytest.approx(last["episode_length"])
