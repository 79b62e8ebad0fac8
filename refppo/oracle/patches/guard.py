"""Keeps edited code away from files, processes and the network."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from sys import addaudithook
from threading import get_ident
from typing import Any

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
OUTSIDE = ("os.", "shutil.", "subprocess.", "socket.", "sqlite3.", "builtins.input", "builtins.breakpoint")
CONTACT = (
    "os.system",
    "os.exec",
    "os.posix_spawn",
    "os.kill",
    "subprocess.",
    "socket.connect",
    "socket.send",
)
READING = ("os.listdir", "os.scandir")  # as an import does
REFUSAL = "edited code may not use {} during the search for a patch"


def refuse_contact(event: str, arguments: Any) -> None:
    """An audit hook for an edited script, whose files already go to a scratch folder."""
    if event.startswith(CONTACT):
        raise PermissionError(REFUSAL.format(event))


class Guard:
    """An audit hook. Python cannot remove one, so it is added once, and acts only inside `raised()`."""

    def __init__(self) -> None:
        self.depths: Counter[int] = Counter()  # by thread, how many `raised` blocks it is in

    def __call__(self, event: str, arguments: Any) -> None:
        if self.depths.get(get_ident()):
            is_write = event == "open" and arguments[2] & WRITING
            if is_write or (event.startswith(OUTSIDE) and event not in READING):
                raise PermissionError(REFUSAL.format(event))

    @contextmanager
    def raised(self) -> Iterator[None]:
        if not self.depths:  # this is the first use
            addaudithook(self)
        self.depths[get_ident()] += 1
        try:
            yield
        finally:
            self.depths[get_ident()] -= 1


GUARD = Guard()
