"""What the course's two commands share: bad input gets one line, and the exit status 2."""

import argparse
import sys
from collections.abc import Callable
from typing import NoReturn

from mutation.project import GateError


class InputError(Exception):
    """The command cannot start."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def exit_status(name: str, run: Callable[[], int]) -> int:
    try:
        return run()
    except (InputError, GateError, OSError) as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
