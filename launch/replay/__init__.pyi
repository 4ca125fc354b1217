from .sampler import require_replay_can_run

__all__ = ["require_replay_can_run"]
