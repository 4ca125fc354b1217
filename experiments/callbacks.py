"""What a user's callback may answer."""

import enum


class Answer(enum.Enum):
    STOP = "stop"


STOP = Answer.STOP
"""A callback returns this to have the run finish. Any other value, True or False, is ignored."""
