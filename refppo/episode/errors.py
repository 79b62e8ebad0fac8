"""The error for a misused episode."""

from refppo.errors import InputError


class EpisodeError(InputError, AssertionError):
    """The call was refused and changed nothing. Code written for RLlib catches it as an AssertionError."""
