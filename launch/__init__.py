"""Where and when work runs: the device mesh, rollouts and schedules."""

__all__: list[str] = []
