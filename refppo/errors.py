"""The errors that the command line reports in one line, with no traceback."""


class InputError(ValueError):
    """What the user gave cannot be used. The message names the cause and the remedy."""


class NotFiniteError(ArithmeticError):
    """A NaN or an infinity arose. The message says where."""
