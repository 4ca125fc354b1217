import contextlib
import ipaddress
import json
import os
import re
import shlex
import signal

import psutil
import pytest
from running import SMALL, SMALL_FLAGS, rows_of, shoal, wait_until

from shoal.configs import resolve
from shoal.configs.resuming import amend
from shoal.envs import InputError
from shoal.experiments import cli, train
from shoal.experiments.runs import checkpoints
from shoal.launch.cluster.addresses import LOOPBACK, free_address

PAIR = ["train", *SMALL_FLAGS, "--processes=2", "--quiet"]
slow = pytest.mark.slow


def rank_of(folder, rank):
    log = (folder / "logs" / f"rank-{rank}.log").read_text()
    return psutil.Process(int(re.findall(r"is process (\d+)", log)[-1]))


def saved_step(folder):
    return max((int(path.name) for path in folder.glob("checkpoints/[0-9]*")), default=0)


def launches(folder):
    return json.loads((folder / "run.json").read_text())["launches"]


def assert_gone(processes):
    def alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE
        return False

    assert not [p for p in psutil.wait_procs(processes, timeout=10)[1] if alive(p)]


@pytest.mark.slow
def test_a_run_that_loses_a_rank_is_stopped_and_resumes_on_one_process_is_unchanged(tmp_path):
    folder, settings = tmp_path / "run", {"env": "CartPole-v1", "steps": 12_000}
    flags = [f"--{key}={value}" for key, value in settings.items()]
    with shoal(*PAIR, *flags, "--checkpoint_seconds=0", f"--out={folder}") as process:
        wait_until(lambda: saved_step(folder), process)
        ranks = [rank_of(folder, rank) for rank in range(2)]
        sockets = [link.laddr.ip for rank in ranks for link in rank.net_connections()]
        hosts = [ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in sockets]
        assert len(hosts) >= 4 and all(host.is_loopback for host in hosts)
        policies = [os.sched_getscheduler(thread.id) for thread in ranks[0].threads()]
        assert policies.count(os.SCHED_BATCH) == 1  # gloo's, and no other.

        ranks[1].kill()
        wait_until(lambda: len(launches(folder)) == 2, process)
        restarted_at = launches(folder)[1]["from_step"]
        wait_until(lambda: saved_step(folder) > restarted_at > 0, process)
        ranks += [rank_of(folder, rank) for rank in range(2)]
        ranks[-1].terminate()
        output, errors = process.communicate(timeout=120)
    assert process.returncode == 128 + signal.SIGTERM
    assert "rank 1 ended with signal 9" in errors and "Traceback" not in errors
    assert f"Saved at step {saved_step(folder):,}." in output
    assert_gone(ranks)

    # Two shards add up alike wherever they are, so this holds bit for bit.
    resumed = train(resume=folder, processes=1, devices=2, checkpoint_seconds=60).summary
    straight = train(out=tmp_path / "straight", devices=2, **settings, **SMALL).summary
    for key in ("params_sha256", "steps", "episodes", "final_return"):
        assert resumed[key] == straight[key]
    first, alone = rows_of(folder)[0], rows_of(tmp_path / "straight")[0]
    assert first["all_reduces"] == alone["all_reduces"]


@slow
def test_a_run_saved_on_one_process_goes_on_and_is_evaluated_on_two(tmp_path):
    settings = SMALL | {"env": "probes:Match-v0", "eval.every": 500, "agent.max_kl": 0.05}
    train(out=tmp_path, steps=64, **settings)
    summary = train(resume=tmp_path, steps=1500, processes=2).summary
    assert summary["best_eval_return"] == 1 and summary["final_return"] > 0.9
    assert [launch["processes"] for launch in launches(tmp_path)] == [1, 2]
    assert checkpoints.load_latest(tmp_path / "checkpoints").record.steps == summary["steps"]


@slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("hang", "rank 1 made no progress for 20 s"),
        ("die", "rank 1 ended with status 1"),
        ("reward", "rank 1: the environment .* non-finite reward"),
    ],
)
def test_a_fault_in_one_rank_is_named_and_restarts_are_bounded(tmp_path, fault, cause):
    flags = [f"--env=probes:Rank1_{fault}-v0", "--env.subprocesses=never", f"--out={tmp_path}"]
    restarts = int(fault == "die")
    with shoal(*PAIR, *flags, "--cluster.timeout=20", f"--cluster.restarts={restarts}") as process:
        _, errors = process.communicate(timeout=300)
    assert process.returncode == 1 and "Traceback" not in errors
    assert re.search(f"error: {cause}.*restarted {restarts} time", errors)
    assert len(launches(tmp_path)) == restarts + 1


@slow
def test_a_rollout_and_an_evaluation_may_outlast_the_timeout(tmp_path):
    # Each takes 16 s of steps.
    flags = ["--env=probes:Forever-v0", "--env.kwargs.sleep=0.04", "--env.subprocesses=never"]
    flags += ["--agent.rollout_length=200", "--steps=800", "--eval.every=800", "--eval.episodes=1"]
    flags += ["--eval.max_steps=400", "--cluster.timeout=10", "--cluster.restarts=0"]
    with shoal(*PAIR, *flags, f"--out={tmp_path}") as process:
        _, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    assert rows_of(tmp_path)[-1]["eval_return_so_far"] == 400


@slow
@pytest.mark.parametrize("victim", [0, 1, "launcher"])
def test_nothing_outlives_a_frozen_rank_or_a_killed_launcher(tmp_path, victim):
    flags = ["--env=probes:Endless-v0", "--cluster.timeout=20", "--cluster.restarts=0"]
    with shoal(*PAIR, *flags, "--checkpoint_seconds=0", f"--out={tmp_path}") as process:
        wait_until(lambda: saved_step(tmp_path), process)
        family = psutil.Process(process.pid).children(recursive=True)
        if victim == "launcher":
            process.kill()
        else:
            rank_of(tmp_path, victim).suspend()
            assert re.search(f"rank {victim} [a-z ]*froze", process.communicate(timeout=120)[1])
    assert_gone(family)


@slow
def test_ranks_whose_settings_differ_are_refused(tmp_path):
    flags = [*PAIR, "--env=CartPole-v1", f"--coordinator={free_address(LOOPBACK)}"]
    flags.append(f"--out={tmp_path / 'run'}")
    with shoal(*flags, "--rank=0") as first, shoal(*flags, "--rank=1", "--seed=5") as second:
        for process in (first, second):
            assert "rank 1: seed is 5 here, and 0 on rank 0" in process.communicate(timeout=120)[1]
            assert process.returncode == 2
    assert not list(tmp_path.iterdir())


@slow
@pytest.mark.parametrize(("rank", "cause"), [(0, "not all 2 ranks joined"), (1, "no coordinator")])
def test_a_rank_that_is_alone_gives_up(rank, cause):
    flags = [f"--coordinator={free_address(LOOPBACK)}", f"--rank={rank}"]
    with shoal(*PAIR, "--env=CartPole-v1", "--cluster.join_timeout=1", *flags) as process:
        assert cause in process.communicate(timeout=120)[1] and process.returncode == 1


def test_a_dry_run_prints_the_job_with_the_users_text_as_text(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("shoal.launch.cluster.slurm_nodes._sinfo", lambda: "")
    out = tmp_path / "it's $(a) run; `b`"
    flags = ["--cluster=slurm", "--cluster.partition=gpu", "--cluster.gpus=2", "--cluster.nodes=2"]
    assert cli.run([*PAIR, "--env=CartPole-v1", *flags, f"--out={out}", "--dry_run"]) == 0
    lines = capsys.readouterr().out.splitlines()
    options = {shlex.split(line)[1] for line in lines if line.startswith("#SBATCH")}
    assert {"--partition=gpu", "--gpus-per-task=2", "--nodes=2", "--ntasks=2"} <= options
    assert {"--time=60", "--requeue", "--signal=USR2@90"} <= options
    (command,) = (shlex.split(line) for line in lines if line.startswith("srun"))
    assert "--gpu-bind=none" in options and "--gpu-bind=none" in command
    assert f"--resume={out}" in json.loads(command[-1])["request"][0]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"processes": 3}, r"processes \(3\) must divide env.num_envs \(16\)"),
        ({"processes": 8, "devices": 4}, r"processes x devices \(32\) must divide"),
        ({"processes": 2, "agent": "a3c"}, "processes does not apply to --schedule=hogwild"),
        ({"processes": 2, "agent": "dqn", "agent.batch_size": 5}, "must divide agent.batch_size"),
        ({"cluster.partition": "gpu"}, "cluster.partition needs --cluster=slurm"),
        ({"cluster": "slurm", "cluster.partition": "a\n#SBATCH"}, "a name that `sinfo` shows"),
        ({"cluster": "slurm", "cluster.nodes": 2}, "a node would be idle"),
        ({"rank": 1}, "--rank needs --coordinator"),
        ({"rank": 2, "processes": 2, "coordinator": "localhost:1"}, "Ranks count from 0"),
    ],
)
def test_bad_placements_are_refused_and_leave_nothing(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        train(env="CartPole-v1", out=tmp_path / "run", **settings)
    assert not list(tmp_path.iterdir())


def test_a_slurm_run_resumes_locally():
    saved = resolve({"env": "CartPole-v1", "cluster": {"name": "slurm", "partition": "gpu"}})
    assert amend(saved, {"steps": "1M"}).cluster.partition == "gpu"
    assert not amend(saved, {"cluster": "local"}).needs_launcher
