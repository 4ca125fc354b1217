import json

import psutil
import pytest
from running import SMALL_FLAGS

from shoal.configs.units import parse_bandwidth, parse_seconds
from shoal.experiments.cli import run
from shoal.experiments.scaling.measuring import campaign
from shoal.experiments.scaling.measuring.machine import Machine
from shoal.experiments.scaling.measuring.plan import plan

TINY = [*SMALL_FLAGS, "--env=probes:Endless-v0", "--env.num_envs=2", "--repeats=2", "--quiet"]


@pytest.mark.parametrize(
    "agent",
    [
        ["--agent=trpo", "--env=CartPole-v1", "--env.backend=envpool"],
        ["--agent=trpo"],
        ["--agent=a3c"],
        ["--agent=dqn", "--agent.replay_start=64"],
        ["--agent=sac", "--env=Pendulum-v1", "--agent.replay_start=64"],
        ["--agent=ppo", "--schedule=pipelined"],
    ],
)
@pytest.mark.slow
def test_scale_runs_its_plan_reports_and_leaves_nothing(agent, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(campaign, "_WINDOW_SECONDS", (0.3, 0.3))
    flags = [f for f in TINY if "trpo" in agent[0] or "critic" not in f]
    if "--agent=sac" in agent:
        flags.remove("--env=probes:Endless-v0")
    if "--env.backend=envpool" in agent:  # The quick case: suspended trials, and no extra ones.
        monkeypatch.setattr(campaign, "plan", lambda *given: (plan(*given)[0], []))
        flags.remove("--env=probes:Endless-v0")
    command = ["scale", *agent, *flags, "--budget=20m", f"--out={tmp_path}"]
    before = psutil.Process().children(recursive=True)
    assert run(command) == 0
    assert psutil.Process().children(recursive=True) == before
    report = json.loads((tmp_path / "scale.json").read_text())
    assert report["skipped"] == []
    assert {len(trial["repeats"]) for trial in report["trials"][1:]} == {2}
    assert all(sum(trial["shares"].values()) == pytest.approx(1) for trial in report["trials"])
    assert report["forecast"]["curves"]["rollouts_and_update"]["speedup"][0] == pytest.approx(1)
    assert "The bottleneck is" in capsys.readouterr().out
    assert report["advice"][0] in (tmp_path / "scale.html").read_text()
    assert run(command) == 2 and "would overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--budget=soon", "such as 60s"),
        ("--budget=1s", "from 10s"),
        ("--latency=50", "Give its unit"),
        ("--bandwidth=10", "Give its unit"),
        ("--bandwidth=10gb", "such as 10Gbit"),
        ("--repeats=0", "at least 1"),
        ("--resume=x", "unknown setting"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(flag, words, tmp_path, capsys):
    assert run(["scale", *TINY, flag, f"--out={tmp_path / 'out'}"]) == 2
    assert words in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_a_budget_too_short_for_one_trial_leaves_no_folder(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("shoal.experiments.scaling.command._RESERVED_SECONDS", 10)
    assert run(["scale", *TINY, "--budget=10s", f"--out={tmp_path / 'out'}"]) == 2
    assert "Raise --budget" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_units():
    times = ["90", 90.0, "90s", " 1.5 min", "1.5M", "0.025h", "9e4ms", "90000000\u00b5s"]
    assert [parse_seconds("", text, "") for text in times] == pytest.approx([90] * len(times))
    rates = ["8Gbit", "8 Gbps", "1GB/s", "1000MB", 1e9]
    assert [parse_bandwidth("", text) for text in rates] == [1e9] * len(rates)


@pytest.mark.slow
def test_the_trials_for_one_gpu_run_on_a_cpu_that_stands_in_for_it(tmp_path, monkeypatch):
    detect = Machine.detect
    monkeypatch.setattr(Machine, "detect", lambda: detect()._replace(accelerators=1))
    monkeypatch.setattr(campaign, "_WINDOW_SECONDS", (0.3, 0.3))
    assert run(["scale", *TINY, "--repeats=1", "--budget=20m", f"--out={tmp_path}"]) == 0
    report = json.loads((tmp_path / "scale.json").read_text())
    assert report["skipped"] == [] and report["forecast"] is None
    assert "--actors.device=cpu" in {trial["flags"] for trial in report["trials"]}
    assert "--actors.device=cpu" in (tmp_path / "scale.html").read_text()
