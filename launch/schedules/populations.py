"""Choosing how many runs one program trains at once."""

import math
from collections.abc import Callable

from jax.sharding import Mesh

from ..layout import Layout
from ..machine.memory import share_of_memory
from .device import DeviceSchedule
from .host import HostSchedule

PopulationSchedule = DeviceSchedule | HostSchedule
_MEMORY_SHARE = 0.5  # For a population's program. The host needs room to save the runs too.


def for_population(
    make: Callable[[Layout], PopulationSchedule], mesh: Mesh, runs: int, most: int
) -> PopulationSchedule:
    """A schedule that trains as many of `runs` at once as memory allows, and at most `most`.

    The runs are cut into equal groups, so that every group uses the same compiled program.
    """
    while True:
        each = math.ceil(runs / mesh.size)
        each = math.ceil(each / math.ceil(each / max(most // mesh.size, 1)))
        schedule = make(Layout(mesh, each * mesh.size))
        share = share_of_memory(schedule.learning_program().result(), mesh)
        if share <= _MEMORY_SHARE or each == 1:
            return schedule
        most = int(each * mesh.size * _MEMORY_SHARE / share)
