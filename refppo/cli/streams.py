"""Standard output and standard error can fail: a pipe closes, a disk fills, a terminal goes away."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO


def _write(stream: TextIO, text: str) -> None:
    try:
        print(text, end="", file=stream, flush=True)
    except OSError:
        # Python flushes the stream again as it exits, and would report the failure in its own words.
        with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        raise


class Unfailing:
    """Wraps standard error and ignores failed writes, so that a closed terminal does not stop the work."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        with suppress(OSError):
            _write(self.stream, text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def deliver(text: str) -> bool:
    """Print a result. False if it had to go to standard error instead."""
    try:
        with suppress(BrokenPipeError):  # a reader such as `head` has had enough
            _write(sys.stdout, f"{text}\n")
    except UnicodeEncodeError:  # a character that the encoding lacks is shown as an escape
        return deliver(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
    except OSError as error:
        print(
            f"refppo: cannot write to standard output ({error}), so here is the result:",
            file=sys.stderr,
        )
        print(text, file=sys.stderr)
        return False
    return True
