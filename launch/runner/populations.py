"""Choosing how many runs one program trains at once."""

import math

from jax.sharding import Mesh

from ..layout import Layout
from ..machine.memory import share_of_memory
from .mesh_runner import MeshRunner
from .setup import Setup

_MEMORY_SHARE = 0.5  # For a population's program. The host needs room to save the runs too.


def for_population(setup: Setup, mesh: Mesh, runs: int, most: int) -> MeshRunner:
    """A runner that trains as many of `runs` at once as memory allows, and at most `most`.

    The runs are cut into equal groups, so that every group uses the same compiled program.
    """
    while True:
        each = math.ceil(runs / mesh.size)
        each = math.ceil(each / math.ceil(each / max(most // mesh.size, 1)))
        runner = MeshRunner(setup, Layout(mesh, each * mesh.size))
        share = share_of_memory(runner.source.learning_program().result(), mesh)
        if share <= _MEMORY_SHARE or each == 1:
            return runner
        most = int(each * mesh.size * _MEMORY_SHARE / share)
