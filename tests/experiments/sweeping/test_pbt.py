import itertools
import json
import shutil

import numpy as np
import pytest
from running import QUICK, assert_same_run, rows_of

from shoal.configs import resolve, schema
from shoal.envs import InputError
from shoal.experiments import report, sweep, train
from shoal.experiments.runs import checkpoints
from shoal.experiments.sweeping import pbt

RATE = "agent.learning_rate"
PBT = QUICK | {"env": "CartPole-v1", "steps": 1600, "eval.every": 700, "devices": 2}
PBT |= {"search": "pbt", "samples": 5, "pbt_every": 300, "agent.rate_decay": 0, "extras": "best"}
PBT |= {"vary": {RATE: "loguniform:1e-4:1e-2", "agent.gamma": "uniform:0.9:0.99"}}
NAMES = [f"trial-{number:04}" for number in range(5)]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return sweep(**PBT, out=tmp_path_factory.mktemp("pbt"))


def lineage_of(trial):
    return json.loads((trial / "summary.json").read_text())["lineage"]


def stop_at(step):
    def callback(row):
        if row["step"] >= step:
            raise ZeroDivisionError

    return callback


def test_the_worst_are_replaced_by_the_best_and_never_by_their_equals():
    scores, rng = dict(enumerate([5, 0, 7, None, 3, 6, 1, 4, 2])), np.random.default_rng(0)
    rounds = [pbt.choose_parents(scores, 0.25, rng) for _ in range(20)]
    assert {tuple(parents) for parents in rounds} == {(1, 6)}
    assert {parent for parents in rounds for parent in parents.values()} == {2, 5}
    assert pbt.choose_parents({0: 1, 1: 1}, 0.5, rng) == pbt.choose_parents({0: 1}, 0.5, rng) == {}


@pytest.mark.parametrize(
    ("name", "value", "factor", "expected"),
    [
        ("learning_rate", 1e-3, 1.2, 1.2e-3),
        ("gamma", 0.99, 2, 0.995),
        ("gamma", 0.99999, 0.5, 0.99998),
        ("rate_decay", 0.2, 2, 0.4),
        ("max_weight", 1.1, 0.5, 1.1),
    ],
)
def test_a_mutation_scales_a_setting_within_its_limits(name, value, factor, expected):
    assert pbt.perturbed(value, factor, schema("ppo")[f"agent.{name}"]) == expected


def test_each_member_trains_with_the_settings_that_its_lineage_gives(unbroken):
    lineages = [lineage_of(unbroken.folder / name) for name in NAMES]
    assert max(map(len, lineages)) > 1 and [stages[-1]["trial"] for stages in lineages] == NAMES
    for stages in lineages:
        for stage, later in itertools.zip_longest(stages, stages[1:], fillvalue={"step": np.inf}):
            rows = rows_of(unbroken.folder / stage["trial"])
            rows = [row for row in rows if stage["step"] < row["step"] <= later["step"]]
            assert stage["step"] % 300 < 64 and rows
            # The update reports the rate that it used.
            used = [row["learning_rate"] for row in rows]
            np.testing.assert_allclose(used, stage["settings"][RATE], rtol=1e-6)
    last = lineage_of(unbroken.best)[-1]["settings"][RATE]
    best = resolve({}, unbroken.folder / "best.yaml")
    assert unbroken.ranking[0][RATE] == best.agent.learning_rate == last


def test_a_copy_gets_its_parents_weights(tmp_path):
    """With rates too small to move them, the weights say whose they first were."""
    result = sweep(**PBT | {"vary": PBT["vary"] | {RATE: "uniform:1e-20:2e-20"}}, out=tmp_path)
    ancestors, weights = [], []
    for name in NAMES:
        arrays = checkpoints.load_latest(result.folder / name / "checkpoints").arrays
        weights.append(arrays["state.params.policy.torso.Dense_0.kernel"].tobytes())
        ancestors.append(lineage_of(result.folder / name)[0]["trial"])
    assert len({*zip(ancestors, weights, strict=True)}) == len({*ancestors}) == len({*weights}) < 5


def test_an_interrupted_population_ends_as_an_unbroken_one(unbroken, tmp_path):
    with pytest.raises(ZeroDivisionError):
        sweep(**PBT, out=tmp_path, callback=stop_at(250))
    with pytest.raises(ZeroDivisionError):
        sweep(resume=tmp_path, quiet=True, callback=stop_at(700))
    assert rows_of(tmp_path / NAMES[0])[-1]["step"] < 1300
    assert sweep(resume=tmp_path, quiet=True).ranking == unbroken.ranking
    for name in NAMES:
        assert_same_run(tmp_path / name, unbroken.folder / name, 0)
        assert lineage_of(tmp_path / name) == lineage_of(unbroken.folder / name)


def test_so_does_one_that_was_killed_with_only_some_members_saved(unbroken, tmp_path):
    early, late = tmp_path / "early", tmp_path / "late"
    with pytest.raises(ZeroDivisionError):
        sweep(**PBT, out=early, callback=stop_at(350))
    shutil.copytree(early, late)
    with pytest.raises(ZeroDivisionError):
        sweep(resume=late, quiet=True, callback=stop_at(1000))
    assert (early / "pbt.json").read_text() != (late / "pbt.json").read_text()
    for name in NAMES[:2]:
        shutil.rmtree(early / name)
        shutil.copytree(late / name, early / name)
    assert sweep(resume=early, quiet=True).ranking == unbroken.ranking
    for name in NAMES:
        assert_same_run(early / name, unbroken.folder / name, 0)


def test_a_member_that_goes_on_alone_keeps_its_mutated_settings(unbroken, tmp_path):
    member = max((unbroken.folder / name for name in NAMES), key=lambda t: len(lineage_of(t)))
    rate = lineage_of(member)[-1]["settings"][RATE]
    assert rate != resolve({}, member / "config.yaml").agent.learning_rate
    result = train(resume=shutil.copytree(member, tmp_path / "alone"), steps=1800, quiet=True)
    assert result.metrics[-1]["learning_rate"] == pytest.approx(rate)


def test_the_best_policy_of_a_copy_is_the_best_along_its_lineage(unbroken):
    for name in NAMES:
        stages, scores = lineage_of(unbroken.folder / name), []
        for stage, later in itertools.zip_longest(stages, stages[1:], fillvalue={"step": np.inf}):
            rows = rows_of(unbroken.folder / stage["trial"])
            rows = [row for row in rows if stage["step"] < row["step"] <= later["step"]]
            scores += [row["eval_return"] for row in rows if "eval_return" in row]
        summary = json.loads((unbroken.folder / name / "summary.json").read_text())
        assert summary["best_eval_return"] == max(scores)


def test_a_member_whose_config_was_changed_alone_cannot_rejoin(tmp_path):
    with pytest.raises(ZeroDivisionError):
        sweep(**PBT, out=tmp_path, callback=stop_at(100))
    with pytest.raises(ZeroDivisionError):
        train(resume=tmp_path / NAMES[0], steps=10**6, quiet=True, callback=stop_at(0))
    with pytest.raises(InputError, match="trial-0000 no longer has the settings"):
        sweep(resume=tmp_path, quiet=True)


def test_a_report_counts_a_population_as_its_winner_and_shows_its_lineage(unbroken, tmp_path):
    result = report(unbroken.folder, out=tmp_path / "report.html")
    (measured,) = result.report["environments"].values()
    (config,), (population,) = measured["configs"], measured["populations"]
    assert config["folders"] == [str(unbroken.best)]
    assert config["settings"]["search"] == "pbt of 5, every 300"
    assert config["settings"][RATE] == "from loguniform:0.0001:0.01"
    assert population["lineage"] == lineage_of(unbroken.best)
    assert config["finals"] == [unbroken.ranking[0]["score"]]
    assert "The winner&#x27;s lineage" in result.page.read_text()
    assert (result.figures / "CartPole-v1-schedule-1.png").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"vary": {RATE: [1e-3, 1e-2]}}, "takes no lists"),
        ({"vary": {"network.log_std": "uniform:-1:0"}}, "network.log_std is not one"),
        ({"seeds": 2}, "repeat the sweep with another --seed"),
        ({"samples": 1}, "must be from 2 to --width"),
        ({"env.backend": "gymnasium"}, "trials that can be vmapped"),
        ({"pbt_every": 10}, r"from one batch \(64 steps\)"),
        ({"search": "grid"}, "--pbt_every needs --search=pbt"),
    ],
)
def test_what_cannot_be_one_population_is_refused_and_nothing_is_written(
    tmp_path, changes, message
):
    with pytest.raises(InputError, match=message):
        sweep(**PBT | changes, out=tmp_path / "sweep")
    assert not list(tmp_path.iterdir())
