from .compilation import unoptimised_jit, use_compilation_cache
from .counters import Count
from .cpu_threads import quickest_on_a_cpu, update_shards
from .layout import Layout
from .mesh import configure_cpu, make_mesh
from .rollouts.collector import Collector, make_collector
from .seeds import Stream, env_seeds, root_key
from .state import RunState
from .stopping import Goal, Stop, Stopped
from .trainer import Trainer
from .trainer_factory import make_trainer

__all__ = [
    "Collector",
    "Count",
    "Goal",
    "Layout",
    "RunState",
    "Stop",
    "Stopped",
    "Stream",
    "Trainer",
    "configure_cpu",
    "env_seeds",
    "make_collector",
    "make_mesh",
    "make_trainer",
    "quickest_on_a_cpu",
    "root_key",
    "unoptimised_jit",
    "update_shards",
    "use_compilation_cache",
]
