"""What a job asks for, and takes with it, on clusters that are only described."""

import re
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest

from shoal.configs import resolve
from shoal.envs import InputError
from shoal.experiments import sweep, train
from shoal.experiments.distributed.delegation import cluster_share
from shoal.experiments.distributed.demand import process_demand, sweep_demand
from shoal.experiments.ranking import runs
from shoal.experiments.runs.folder import RunFolder
from shoal.experiments.training.request import Request
from shoal.experiments.training.supervisor import dry_run
from shoal.launch.cluster import slurm_nodes
from shoal.launch.cluster.variables import variables_of_run

SINFO = """\
c1 cpu* 12 (null)
c2 cpu* 12 (null)
g1 big 64 gpu:a100:2(S:0),gpu:a100:2(S:1),shard:16
g2 big 64 gpu:4
g2 small 64 gpu:4
"""
BIG, HOSTED = {"cluster.partition": "big"}, {"env.backend": "envpool", "env.num_envs": 64}


@pytest.fixture(autouse=True)
def cluster_with_cuda(monkeypatch):
    monkeypatch.setattr(slurm_nodes, "_sinfo", lambda: SINFO)
    monkeypatch.setattr(slurm_nodes, "would_use_gpus", lambda: True)
    monkeypatch.delenv("SBATCH_PARTITION", raising=False)


def asked(settings, **source):
    """The cores and GPUs for each task in the job's script."""
    env = {} if source else {"env": "CartPole-v1"}
    script = dry_run(Request(env | {"cluster": "slurm"} | settings, **source))
    found = dict(re.findall(r"#SBATCH --([cg])pus-per-task=(\d+)", script))
    return int(found["c"]), int(found.get("g", 0))


@pytest.mark.parametrize(
    ("settings", "share"),
    [
        (BIG | {"devices": 4}, (4, 4)),
        (BIG | {"devices": 4, "cluster.cores": 1}, (1, 4)),
        (BIG | {"devices": 4, "cluster.gpus": 0}, (4, 0)),
        (BIG | HOSTED | {"devices": 2, "processes": 4}, (16, 2)),
        (BIG | HOSTED | {"actors.device": "spare", "env.threads": 3}, (3, 2)),
        (HOSTED | {"cluster.partition": "cpu", "processes": 4}, (6, 0)),
        (HOSTED | {"cluster.gpus": 0, "processes": 4, "cluster.nodes": 1}, (3, 0)),
        ({"agent": "a3c"}, (12, 0)),
        (BIG | {"agent": "a3c", "workers": 5, "hogwild.device": "gpu"}, (5, 1)),
    ],
)
def test_a_slurm_job_asks_for_what_its_run_can_use(settings, share):
    assert asked(settings) == share


def test_a_job_has_the_sites_settings_and_only_its_set_up_is_run():
    site = {"account": "lab@gpu", "qos": "long", "gpu_type": "a100", "memory": 8.589934592}
    settings = BIG | {"env": "CartPole-v1", "devices": 4, "cluster.name": "slurm"}
    settings |= {f"cluster.{name}": value for name, value in site.items()}
    setup = ["module load cuda", "export A='b c'"]
    scripts = [
        dry_run(Request(settings | {"cluster.setup": form}, out="run")).splitlines()
        for form in (setup, "\r\n".join(setup) + "\r\n")
    ]
    options = {"account=lab@gpu", "qos=long", "gpus-per-task=a100:4", "mem-per-cpu=2048M"}
    assert scripts[0] == scripts[1] and {f"#SBATCH --{each}" for each in options} <= {*scripts[0]}
    assert [line for line in scripts[0] if line and not line.startswith("#")][:2] == setup
    for changes in ({"processes": 2}, {"cluster.gpu_type": "h100"}, {"cluster.qos": "a\nb"}):
        with pytest.raises(InputError):
            dry_run(Request(settings | changes))


def test_sbatchs_own_variable_names_the_partition(monkeypatch):
    monkeypatch.setenv("SBATCH_PARTITION", "small")
    assert asked({"devices": 2}) == (2, 2)


@pytest.mark.parametrize("sinfo", [SINFO, ""], ids=["slurm", "no_slurm"])
def test_gpus_are_asked_for_only_if_jax_would_use_them(monkeypatch, sinfo):
    monkeypatch.setattr(slurm_nodes, "_sinfo", lambda: sinfo)
    assert asked(BIG | {"devices": 4}) == (4, 4)
    monkeypatch.setattr(slurm_nodes, "would_use_gpus", lambda: False)
    assert asked(BIG | {"devices": 4}) == asked({"devices": 4}) == (4, 0)


@pytest.mark.parametrize("command", [train, sweep])
@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({}, "--cluster.partition=big or small, or --cluster.gpus=0"),
        (BIG | {"devices": 8}, "Lower --processes or --devices"),
    ],
)
def test_a_job_that_cannot_get_its_gpus_is_refused_and_leaves_nothing(
    tmp_path, command, settings, fix
):
    with pytest.raises(InputError, match=fix):
        command(env="CartPole-v1", cluster="slurm", out=tmp_path / "run", **settings)
    assert not list(tmp_path.iterdir())


def test_a_sweeps_job_holds_all_of_a_trials_processes_or_the_devices_of_a_vmap():
    def demand(devices, **settings):
        return sweep_demand([resolve({"env": "CartPole-v1"} | settings)], devices)[:3]

    assert demand(4) == (4, 4, 4)
    assert demand(1, processes=2, **HOSTED) == (2, 16, 2)


def test_a_stored_run_keeps_what_it_asked_for_unless_it_was_local(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "stored/format-1", tmp_path / "run")
    config, wider = folder / "config.yaml", BIG | {"devices": 4}
    stored = "cluster:\n  name: {}\n  cores: 1\n  gpus: 0\n".format
    rest = re.sub(r"(?m)^cluster:\n(  .*\n)*", "", config.read_text())
    config.write_text(stored("local") + rest)
    assert asked(wider, resume=folder) == asked(wider, config=config) == (8, 4)
    config.write_text(stored("slurm") + rest)
    assert asked(wider, resume=folder) == (1, 0)
    assert asked(wider | {"cluster.cores": "auto", "cluster.gpus": "auto"}, resume=folder) == (8, 4)


@pytest.mark.parametrize(
    ("cuda", "free", "jobs", "share"),
    [(True, 64, 1, (16, 2)), (False, 64, 1, (16, 0)), (True, 5, 1, (5, 2)), (True, 64, 99, (2, 2))],
)
def test_a_ray_job_asks_for_usable_gpus_and_free_cores(monkeypatch, cuda, free, jobs, share):
    ray_job = pytest.importorskip("shoal.launch.cluster.ray_job")
    sizes = {"head": {"CPU": 2}, "worker": {"CPU": 62, "GPU": 4}}
    nodes = [{"NodeID": name, "Alive": True, "Resources": sizes[name]} for name in sizes]
    ray = Mock(nodes=lambda: nodes, available_resources=lambda: {"CPU": free})
    monkeypatch.setattr(ray_job, "ray", ray)
    monkeypatch.setattr(ray_job, "allows_gpus", lambda: True)
    monkeypatch.setattr(ray_job, "_would_use_gpus", {"worker": cuda}.__getitem__)
    config = resolve({"env": "CartPole-v1", "cluster": "ray", "devices": 2} | HOSTED)
    assert cluster_share(config.cluster, process_demand(config), 1, jobs) == share


def test_ranks_get_the_variables_that_shape_a_run_and_none_of_the_launchers_own():
    passed = ["XLA_FLAGS", "XLA_PYTHON_CLIENT_MEM_FRACTION", "JAX_ENABLE_X64", "NCCL_DEBUG"]
    passed += ["JAX_COMPILATION_CACHE_DIR", "JAX_LEGACY_PRNG_KEY", "NVIDIA_TF32_OVERRIDE"]
    kept = ["PATH", "RAY_AUTH_TOKEN", "JAX_API_KEY", "NCCL_PLUGIN_TOKEN", "JAX_PLATFORMS"]
    kept += ["CUDA_VISIBLE_DEVICES", "JAX_CUDA_VISIBLE_DEVICES", "NCCL_SOCKET_IFNAME", "NCCL_HOME"]
    assert list(variables_of_run(dict.fromkeys(passed + kept, "1"))) == passed


def test_a_report_takes_a_released_local_run_and_a_new_one_for_one_config(tmp_path):
    def settings(name, cores, gpus):
        (tmp_path / name).mkdir()
        text = f"env: CartPole-v1\ncluster: {{name: local, cores: {cores}, gpus: {gpus}}}\n"
        (tmp_path / name / "config.yaml").write_text(text)
        return runs.stored_settings(RunFolder(tmp_path / name))

    assert settings("released", 1, 0) == settings("new", "auto", "auto")
