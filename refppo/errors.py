"""The errors that the command line reports in one line, with no traceback."""

import math


class InputError(ValueError):
    """What the user gave cannot be used. The message names the cause and the remedy."""


class NotFiniteError(ArithmeticError):
    """A NaN or an infinity arose. The message says where."""


def check_finite(number: float, what: str) -> None:
    if not math.isfinite(number):
        raise NotFiniteError(f"{what} is NaN or infinite")


def one_line(value: object) -> str:
    """A value as a message shows it. Arrays, and the spaces that hold them, print over several lines."""
    return " ".join(repr(value).split())
