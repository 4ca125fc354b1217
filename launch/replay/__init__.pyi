from .config import ReplayConfig
from .placed import BufferPart, ReadParts
from .sizing import replay_bytes, require_equal_shares, require_replay_fits

__all__ = [
    "BufferPart",
    "ReadParts",
    "ReplayConfig",
    "replay_bytes",
    "require_equal_shares",
    "require_replay_fits",
]
