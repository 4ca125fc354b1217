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
from .setup import Setup

__all__ = [
    "DeviceSchedule",
    "Evaluation",
    "HostSchedule",
    "Progress",
    "RunStart",
    "Schedule",
    "Setup",
    "Snapshot",
    "SpanRequest",
    "Update",
    "padded_length",
]
