from .device import DeviceSchedule
from .host import HostSchedule
from .interface import (
    Evaluation,
    Progress,
    RunStart,
    Schedule,
    Snapshot,
    SpanRequest,
    Update,
    padded_length,
)
from .populations import PopulationSchedule, for_population
from .setup import Setup

__all__ = [
    "DeviceSchedule",
    "Evaluation",
    "HostSchedule",
    "PopulationSchedule",
    "Progress",
    "RunStart",
    "Schedule",
    "Setup",
    "Snapshot",
    "SpanRequest",
    "Update",
    "for_population",
    "padded_length",
]
