from .sampler import replay_bytes, require_replay_can_run

__all__ = ["replay_bytes", "require_replay_can_run"]
