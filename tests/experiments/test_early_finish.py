import jax
import numpy as np
import pytest
from running import QUICK, untimed

import shoal
from shoal.envs import InputError
from shoal.experiments import evaluate, load, sweep, train

DICE = QUICK | {"env": "second_week:jax_dice", "steps": 6000, "agent.rate_decay": 0}
ENDLESS = {"steps": 10**12, "eval.every": 10**11}
slow = pytest.mark.slow


@pytest.mark.parametrize(
    "settings",
    [{}, {"env": "second_week:Roll-v0"}, pytest.param({"processes": 2}, marks=slow)],
    ids=str,
)
def test_a_run_finishes_with_the_first_update_whose_full_window_has_the_score(settings, tmp_path):
    settings = DICE | settings | {"eval.every": 10**6}
    rows = train(**settings, out=tmp_path / "whole").metrics
    counted = [row for row in rows[:-5] if row["episodes"] >= 100]
    last = max(counted, key=lambda row: row["episode_length"])
    stop = {"metric": "episode_length", "score": last["episode_length"]}
    run = train(**settings, stop=stop, out=tmp_path / "early")

    assert (run.summary["status"], run.summary["finished_by"]) == ("finished", "score")
    assert untimed(run.metrics[:-1]) == untimed(rows[: last["update"] - 1])
    assert run.metrics[-1]["eval_step"] == run.summary["best_step"] == last["step"]
    assert train(resume=run.folder, quiet=True).summary == run.summary
    further = train(resume=run.folder, stop={"score": "none"}, quiet=True).summary
    assert further["finished_by"] == "steps" and further["steps"] >= 6000


def test_an_evaluation_that_has_the_score_is_the_last(tmp_path):
    stop = {"metric": "eval_info/twice", "score": 1000, "lower_is_better": True}
    run = train(**DICE | {"eval.every": 500}, stop=stop, out=tmp_path)
    assert [row["step"] for row in run.metrics if "eval_return" in row] == [run.summary["steps"]]
    assert 500 <= run.summary["steps"] < 564 and run.summary["finished_by"] == "score"


@pytest.mark.parametrize(
    "placement",
    [
        {},
        pytest.param({"processes": 2}, marks=slow),
        pytest.param({"agent": "a3c", "workers": 1}, marks=slow),
        pytest.param(
            {"agent": "impala", "env": "second_week:Roll-v0", "schedule": "pipelined"}, marks=slow
        ),
    ],
    ids=str,
)
@pytest.mark.parametrize("reason", ["time", "request"])
def test_a_run_finishes_after_a_time_or_when_a_callback_asks(reason, placement, tmp_path):
    how = {"stop.after": "1ms"} if reason == "time" else {"callback": lambda row: shoal.STOP}
    run = train(**DICE | ENDLESS | placement | how, out=tmp_path)
    assert (run.summary["status"], run.summary["finished_by"]) == ("finished", reason)
    assert run.metrics[-1]["eval_step"] == run.summary["steps"]
    assert (tmp_path / "curve.png").exists() and not (tmp_path / "finish").exists()


def test_a_callback_that_happens_to_return_a_truth_stops_nothing(tmp_path):
    run = train(**DICE, callback=lambda row: row["update"] % 2 == 0, out=tmp_path)
    assert run.summary["finished_by"] == "steps"


def test_vmapped_trials_finish_each_at_its_own_update_and_keep_their_own_policies(tmp_path):
    settings = DICE | {"stop.score": 4.3, "keep_every": 300, "eval.every": 10**6}
    found = sweep(**settings, seeds=3, out=tmp_path)
    assert len({trial["steps_taken"] for trial in found.trials}) > 1
    for trial in found.trials:
        rows = shoal.read_metrics(tmp_path / trial["trial"])
        met = [row for row in rows if row["episodes"] >= 100 and row["episode_return"] >= 4.2999]
        assert met == rows[-1:] or (not met and trial["steps_taken"] >= 6000)
        first = next(row["step"] for row in rows if row["step"] >= 300)
        assert load(tmp_path / trial["trial"], policy=300).step == first


def test_a_kept_policy_is_that_of_a_run_which_ended_there(tmp_path):
    run = train(
        **DICE | {"steps": 1000, "keep_every": 400, "env": "CartPole-v1"}, out=tmp_path / "a"
    )
    short = train(**DICE | {"steps": 800, "env": "CartPole-v1"}, out=tmp_path / "b")
    kept, ended = load(run.folder, policy="0.8k"), load(short.folder)
    pair = ((each.state.params, each.state.statistics) for each in (kept, ended))
    jax.tree.map(np.testing.assert_array_equal, *pair)
    assert evaluate(run.folder, policy=800)["returns"] == evaluate(short.folder)["returns"]
    with pytest.raises(
        InputError, match=r"no policy at 500 steps. Choose from best, last, 400, 800\."
    ):
        load(run.folder, policy=500)
    (path := run.folder / "policies" / "400.npz").write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="is damaged"):
        load(run.folder, policy=400)
