from .config import ReplayConfig
from .placed import BufferPart, ReadParts
from .sizing import kept_in_host_memory, replay_bytes, require_equal_shares, require_replay_fits

__all__ = [
    "BufferPart",
    "ReadParts",
    "ReplayConfig",
    "kept_in_host_memory",
    "replay_bytes",
    "require_equal_shares",
    "require_replay_fits",
]
