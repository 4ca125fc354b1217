from . import cores
from .cache import TRACE_VARIABLE, cache_folder, source_fingerprint
from .children import describe_status, end_session
from .cores import available_cores, on_cores, physical_cores
from .memory import host_memory, require_batch_fits

__all__ = [
    "TRACE_VARIABLE",
    "available_cores",
    "cache_folder",
    "cores",
    "describe_status",
    "end_session",
    "host_memory",
    "on_cores",
    "physical_cores",
    "require_batch_fits",
    "source_fingerprint",
]
