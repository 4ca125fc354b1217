"""What starts a run's processes, what each is given, and how long they wait for one another."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from ...envs import Lines, Setting

ONLY_FOR = {
    "cluster.cores": ("slurm", "ray"),
    "cluster.gpus": ("slurm", "ray"),
    "cluster.gpu_type": ("slurm", "ray"),
    "cluster.memory": ("slurm", "ray"),
    "cluster.account": ("slurm",),
    "cluster.qos": ("slurm",),
    "cluster.setup": ("slurm",),
    "cluster.nodes": ("slurm",),
    "cluster.partition": ("slurm",),
    "cluster.minutes": ("slurm",),
    "cluster.requeues": ("slurm",),
}
"""The settings that only some launchers have."""
IDLE_WHEN_LOCAL = {"cluster.cores": 1, "cluster.gpus": 0}
"""What the stored config of a local run may hold, without anyone having asked for it."""


@dataclass(frozen=True)
class ClusterConfig:
    """None of this changes what a run learns."""

    name: Annotated[
        Literal["local", "slurm", "ray"],
        Setting("What starts the run's processes: this machine, Slurm or Ray."),
    ] = "local"
    timeout: Annotated[
        float,
        Setting("End the job if a rank makes no progress for this many seconds.", 1, at_most=1e6),
    ] = 600.0
    join_timeout: Annotated[
        float,
        Setting(
            "End the job if not all ranks have joined after this many seconds.", 1, at_most=1e6
        ),
    ] = 120.0
    restarts: Annotated[
        int, Setting("Restart a failed job from its last checkpoint at most this many times.", 0)
    ] = 3
    interface: Annotated[
        str,
        Setting(
            "The network interface for all-reduces, such as ib0; auto uses the one that "
            "reaches the coordinator."
        ),
    ] = "auto"
    cores: Annotated[
        Literal["auto"] | int,
        Setting("The cores that Slurm or Ray gives each process; auto is what it can use.", 1),
    ] = "auto"
    gpus: Annotated[
        Literal["auto"] | int,
        Setting(
            "The GPUs that Slurm or Ray gives each process; auto is one for each device, if the "
            "cluster has GPUs.",
            0,
        ),
    ] = "auto"
    nodes: Annotated[
        int, Setting("The number of Slurm nodes to use; 0 leaves that to Slurm.", 0)
    ] = 0
    partition: Annotated[str, Setting("The Slurm partition; auto is the cluster's default.")] = (
        "auto"
    )
    minutes: Annotated[int, Setting("The Slurm job's time limit, in minutes.", 3)] = 60
    requeues: Annotated[
        int, Setting("Requeue a Slurm job that reaches its time limit at most this many times.", 0)
    ] = 20
    gpu_type: Annotated[
        str, Setting("The type of GPU, as `sinfo` or Ray names it, such as a100; auto takes any.")
    ] = "auto"
    memory: Annotated[
        float,
        Setting(
            "The GB that Slurm or Ray sets aside for each process; 0 leaves that to the cluster.",
            0,
            at_most=1e5,
        ),
    ] = 0.0
    account: Annotated[str, Setting("The Slurm account; auto is your default.")] = "auto"
    qos: Annotated[str, Setting("Slurm's quality of service; auto is your default.")] = "auto"
    setup: Annotated[
        Lines, Setting("Shell lines that the Slurm job runs first, such as 'module load cuda'.")
    ] = Lines("none")  # noqa: RUF009

    def given(self, name: str) -> str | None:
        """A setting that names something, unless it is left to the cluster."""
        return None if (value := getattr(self, name)) == "auto" else value

    @staticmethod
    def among(settings: Mapping[str, Any]) -> "ClusterConfig":
        """From a run's dotted keys, before the rest of its config can be built."""
        own = {key: value for key, value in settings.items() if key.startswith("cluster.")}
        return ClusterConfig(**{key.removeprefix("cluster."): value for key, value in own.items()})
