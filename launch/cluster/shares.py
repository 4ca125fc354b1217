"""What to ask Slurm or Ray for, as a pure function of a run's demand and the cluster's nodes."""

from collections.abc import Sequence
from typing import NamedTuple

from ...envs import InputError
from .config import ClusterConfig


class Demand(NamedTuple):
    """What one process of a run can use."""

    least_cores: int
    most_cores: int
    gpus: int
    """If the cluster has any."""
    needs_gpus: bool = False
    """Whether it cannot run without them."""


class Share(NamedTuple):
    """What each process is given, or what a whole node has."""

    cores: int
    gpus: int


def choose_share(
    config: ClusterConfig, demand: Demand, nodes: Sequence[Share], processes: int
) -> Share:
    """The settings that were given and, for the others, as much of the demand as the nodes hold.

    Raises:
        InputError: The nodes have too few GPUs.
    """
    gpus = config.gpus
    if gpus == "auto":
        wanted = demand.needs_gpus or config.given("gpu_type") or any(node.gpus for node in nodes)
        gpus = demand.gpus if wanted else 0

    def room(cores: int) -> int:
        each = (min(n.cores // cores, n.gpus // gpus if gpus else n.cores) for n in nodes)
        return sum(sorted(each, reverse=True)[: config.nodes or None])

    if config.gpus == "auto" and gpus and room(1) < processes:
        raise InputError(
            f"the job needs {processes} process(es) of {gpus} GPU(s), and its nodes hold "
            f"{room(1)} with {config.given('gpu_type') or 'any'} GPUs that JAX can use. Lower "
            "--processes or --devices, or give "
            f"--cluster.gpus: 0 to run on CPUs, or {gpus} to ask all the same."
        )
    if config.cores != "auto":
        return Share(config.cores, gpus)
    fitting = (cores for cores in range(1, demand.most_cores + 1) if room(cores) >= processes)
    return Share(max(fitting, default=demand.least_cores), gpus)
