from . import ray_job
from .addresses import LOOPBACK, Address, free_address
from .config import ONLY_FOR, ClusterConfig
from .group import Group
from .jobs import LAUNCHER_VARIABLE, Job, JobRequest, RankExit, RankProcess, exit_of, log_path
from .joining import Membership, joined, rank_and_size
from .local import LocalJob
from .ray_job import RayJob
from .slurm_job import SlurmJob, job_script

__all__ = [
    "LAUNCHER_VARIABLE",
    "LOOPBACK",
    "ONLY_FOR",
    "Address",
    "ClusterConfig",
    "Group",
    "Job",
    "JobRequest",
    "LocalJob",
    "Membership",
    "RankExit",
    "RankProcess",
    "RayJob",
    "SlurmJob",
    "exit_of",
    "free_address",
    "job_script",
    "joined",
    "log_path",
    "rank_and_size",
    "ray_job",
]
