"""A module of a user that defines no environment."""

LIMIT = 4
