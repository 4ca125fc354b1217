"""The nodes on which Slurm would run a job, as a login node can know them."""

import os
import re
import shutil
import subprocess

from ...envs import InputError
from ..machine.gpus import would_use_gpus
from .config import ClusterConfig
from .shares import Share

_LINE = re.compile(r"^(\S+) (\S+) (\d+) (\S+)", re.MULTILINE)
# One of a node's generic resources, such as gpu:4 or gpu:a100:2(S:0-1).
_GPUS = re.compile(r"(?:^|,)gpu((?::[^:,(]+)*?):(\d+)(?=[(,]|$)")
_PLENTY = 10**6


def nodes(config: ClusterConfig, only_usable: bool) -> list[Share]:
    """Those of the job's partitions. Where `sinfo` shows none, Slurm is left to judge the job.

    With `only_usable`, GPUs count only if JAX would use them. Every node runs this installation
    of JAX, so that is known here.

    Raises:
        InputError: The run would use GPUs, and only a partition that was not chosen has any.
    """
    usable = not only_usable or would_use_gpus()
    named = os.environ.get("SBATCH_PARTITION") or config.partition  # As sbatch ranks them.
    own, with_gpus = {}, set()
    for name, marked, cores, resources in _LINE.findall(_sinfo()):
        gpus = sum(
            int(count)
            for kind, count in _GPUS.findall(resources)
            if config.gpu_type in ("auto", *kind.split(":"))
        )
        node = Share(int(cores), usable * gpus)
        partition = marked.removesuffix("*")  # The mark of the default one.
        if marked != partition if named == "auto" else partition in named.split(","):
            own[name] = node
        if node.gpus:
            with_gpus.add(partition)
    undecided = only_usable and named == "auto"
    if undecided and with_gpus and not any(node.gpus for node in own.values()):
        raise InputError(
            "this installation of JAX uses GPUs, and Slurm's default partition has none. Add "
            f"--cluster.partition={' or '.join(sorted(with_gpus))}, or --cluster.gpus=0 to run "
            "on CPUs."
        )
    return list(own.values()) or [Share(_PLENTY, usable * _PLENTY)]


def _sinfo() -> str:
    """A line for each node of each partition; none in a dry run where there is no Slurm."""
    if not shutil.which("sinfo"):
        return ""
    command = ["sinfo", "--all", "--Node", "--noheader", "--format=%N %P %c %G"]
    return subprocess.run(command, capture_output=True, text=True).stdout
