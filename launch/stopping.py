"""Asking a long computation, such as an evaluation, to stop early."""

from collections.abc import Callable

Stop = Callable[[], bool]
"""Says whether work is to be abandoned."""


class Stopped(Exception):
    """Work was abandoned because the caller asked for a stop."""


def never() -> bool:
    return False
