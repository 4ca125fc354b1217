"""How long work learns that it is to be abandoned."""

from collections.abc import Callable

Stop = Callable[[], bool]
"""Says whether work is to be abandoned."""


class Stopped(Exception):
    """Work was abandoned because the caller asked for a stop."""


def never() -> bool:
    return False
