"""What starts a run's processes, what each is given, and how long they wait for one another."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from ...envs import Setting

ONLY_FOR = {
    "cluster.cores": ("slurm", "ray"),
    "cluster.gpus": ("slurm", "ray"),
    "cluster.nodes": ("slurm",),
    "cluster.partition": ("slurm",),
    "cluster.minutes": ("slurm",),
    "cluster.requeues": ("slurm",),
}
"""The settings that only some launchers have."""


@dataclass(frozen=True)
class ClusterConfig:
    """None of this changes what a run learns."""

    name: Annotated[Literal["local", "slurm", "ray"], Setting("What starts the processes.")] = (
        "local"
    )
    timeout: Annotated[
        float, Setting("Seconds without progress after which a rank is blamed.", 1, at_most=1e6)
    ] = 600.0
    join_timeout: Annotated[
        float, Setting("Seconds for which ranks wait to meet.", 1, at_most=1e6)
    ] = 120.0
    restarts: Annotated[int, Setting("Times that a failed group is started again.", 0)] = 3
    interface: Annotated[
        str, Setting("For all-reduces, such as ib0; auto is the way to the coordinator.")
    ] = "auto"
    cores: Annotated[int, Setting("slurm, ray: cores for each process.", 1)] = 1
    gpus: Annotated[int, Setting("slurm, ray: GPUs for each process.", 0)] = 0
    nodes: Annotated[int, Setting("slurm: nodes to use; 0 leaves it to Slurm.", 0)] = 0
    partition: Annotated[str, Setting("slurm: the partition; auto is the default one.")] = "auto"
    minutes: Annotated[int, Setting("slurm: the job's time limit.", 3)] = 60
    requeues: Annotated[int, Setting("slurm: most requeues at the time limit.", 0)] = 20

    @staticmethod
    def among(settings: Mapping[str, Any]) -> "ClusterConfig":
        """From a run's dotted keys, before the rest of its config can be built."""
        own = {key: value for key, value in settings.items() if key.startswith("cluster.")}
        return ClusterConfig(**{key.removeprefix("cluster."): value for key, value in own.items()})
