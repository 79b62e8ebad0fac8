"""The one error that the oracle raises on purpose."""


class InputError(ValueError):
    """What the user gave cannot be checked. The message names the cause and the remedy."""
