from .interface import Changes, Evaluation, Runner, SpanRequest, padded_length
from .mesh_runner import MeshRunner
from .populations import for_population
from .reports import Span, UpdateReport
from .setup import Setup

__all__ = [
    "Changes",
    "Evaluation",
    "MeshRunner",
    "Runner",
    "Setup",
    "Span",
    "SpanRequest",
    "UpdateReport",
    "for_population",
    "padded_length",
]
