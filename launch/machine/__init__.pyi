from . import cores
from .cache import TRACE_VARIABLE, cache_folder, source_fingerprint
from .children import describe_status, end_session
from .cores import available_cores, on_cores, physical_cores, usable_threads
from .gpus import prepare_gpus, usable_gpus
from .memory import (
    batch_bytes,
    host_memory,
    require_batch_fits,
    runs_whose_simulators_fit,
    state_bytes,
    workers_bytes,
)
from .placement import Needs, Resources, Slot, gpus_of_ranks, trial_slots

__all__ = [
    "TRACE_VARIABLE",
    "Needs",
    "Resources",
    "Slot",
    "available_cores",
    "batch_bytes",
    "cache_folder",
    "cores",
    "describe_status",
    "end_session",
    "gpus_of_ranks",
    "host_memory",
    "on_cores",
    "physical_cores",
    "prepare_gpus",
    "require_batch_fits",
    "runs_whose_simulators_fit",
    "source_fingerprint",
    "state_bytes",
    "trial_slots",
    "usable_gpus",
    "usable_threads",
    "workers_bytes",
]
