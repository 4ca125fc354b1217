from .links import all_reduce_amid_work, all_reduce_timer
from .stopwatch import OUTSIDE_TRAINING, Profile, Stopwatch
from .tracing import Trace

__all__ = [
    "OUTSIDE_TRAINING",
    "Profile",
    "Stopwatch",
    "Trace",
    "all_reduce_amid_work",
    "all_reduce_timer",
]
