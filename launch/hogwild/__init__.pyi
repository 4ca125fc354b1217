from .config import HogwildConfig, count_workers
from .processes import Parent, serve
from .reports import Reporter
from .runner import HogwildRunner, WorkerCommand, require_workers_can_run
from .shared_memory import attach
from .worker import Assignment, Worker

__all__ = [
    "Assignment",
    "HogwildConfig",
    "HogwildRunner",
    "Parent",
    "Reporter",
    "Worker",
    "WorkerCommand",
    "attach",
    "count_workers",
    "require_workers_can_run",
    "serve",
]
