"""The user's files that a piece of work read, code and data, and whether they are the same here and now.

A file's name holds on any machine: `package:path` from the folder that has the package, or `:path` as the
work opened it.
"""

import os
import re
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from hashlib import file_digest
from pathlib import Path
from typing import Any, TypeAlias

from refppo.names import is_own_file, places

Sources: TypeAlias = dict[str, str | None]  # a digest for each name, or None if there is no such file
# Libraries read these for themselves: the system's files, caches in hidden folders, and bytecode.
NO_SOURCE = re.compile(r"^/(proc|sys|dev|etc|usr/lib|usr/share)/|(^|/)\.[^./][^/]*/|\.pyc$")


def is_readable(path: str | Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)


def _digest(path: Path) -> str | None:
    if not is_readable(path):
        return None
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def digest(name: str) -> str | None:
    package, _, path = name.partition(":")
    folders = [Path(place).parent for place in places(package)] if package else [Path()]
    return next(filter(None, (_digest(folder / path) for folder in folders)), None)


def differing(theirs: Sources, ours: Callable[[str], str | None]) -> list[str]:
    """The paths of the files that both sides have, with other contents."""
    return [name.partition(":")[2] for name, found in theirs.items() if ours(name) not in (found, None)]


def _homes(packages: Collection[str]) -> list[tuple[Path, str]]:
    """The places of these packages, and of all the user's own that are loaded. A script is no package."""
    loaded = [name for name in [*sys.modules] if re.fullmatch(r"(?!__)\w+", name)]
    return [
        (Path(place), name)
        for name in dict.fromkeys([*packages, *loaded])
        for place in places(name)
        if name in packages or (Path(place).is_absolute() and is_own_file(place))
    ]


def _name(path: Path, homes: list[tuple[Path, str]]) -> str:
    """By the package that has the file, or else by the nearest one beside it."""
    inside = [(place, package) for place, package in homes if path.is_relative_to(place)]
    beside = [(place, package) for place, package in homes if path.is_relative_to(place.parent)]
    if not beside:
        return f":{path.as_posix()}"
    place, package = max(inside or beside, key=lambda home: len(home[0].parts))
    return f"{package}:{path.relative_to(place.parent).as_posix()}"


def loaded_code(packages: Collection[str]) -> Sources:
    """The modules that this process has imported from these packages, and from the user's own."""
    homes = _homes(packages)
    known = {package for _, package in homes}
    modules = [module for name, module in [*sys.modules.items()] if name.partition(".")[0] in known]
    paths = [Path(file) for module in modules if (file := getattr(module, "__file__", None))]
    return {_name(path, homes): _digest(path) for path in paths}


class Reading:
    """Takes each file's digest as it is first read, since it may be edited while the work goes on."""

    def __init__(self, packages: Collection[str]) -> None:
        self.packages, self.folder = packages, Path.cwd()
        self.places = [place for package in packages for place in places(package)]
        self.read: dict[Path, str | None] = {}
        self.relative: set[Path] = set()  # those that were opened from the current folder
        self.written: set[Path] = set()

    def note(self, file: str | bytes | os.PathLike[str], flags: int = os.O_RDONLY) -> None:
        path = Path(os.path.abspath(os.fsdecode(file)))
        if flags & (os.O_WRONLY | os.O_RDWR):
            self.written.add(path)
        elif path not in self.read:
            self.read[path] = None  # or the digest's own reading would be noted without end
            if is_own_file(str(path)) or any(map(path.is_relative_to, self.places)):
                self.read[path] = _digest(path)
            if not Path(os.fsdecode(file)).is_absolute():
                self.relative.add(path)

    def sources(self) -> Sources:
        """Without the files that the work wrote or removed."""
        homes, sources = _homes(self.packages), loaded_code(self.packages)
        for path, found in [*self.read.items()]:
            if found and path not in self.written and path.exists():
                is_relative = path in self.relative
                name = (
                    f":{Path(os.path.relpath(path, self.folder)).as_posix()}"
                    if is_relative
                    else _name(path, homes)
                )
                if not NO_SOURCE.search(name.partition(":")[2]):
                    sources[name] = found
        return sources


READINGS: list[Reading] = []


def hear(event: str, arguments: tuple[Any, ...]) -> None:
    """Python's audit events. A module that comes from its bytecode opens no source, but is executed."""
    for reading in READINGS:
        if event == "open" and not isinstance(arguments[0], int):
            reading.note(arguments[0], arguments[2])
        elif event == "exec":
            reading.note(arguments[0].co_filename)


@cache
def _listen() -> None:
    sys.addaudithook(hear)  # once, since a hook cannot be removed


@contextmanager
def watching(packages: Collection[str]) -> Iterator[Reading]:
    """The files of `packages` count even if they are installed."""
    _listen()
    READINGS.append(reading := Reading(packages))
    try:
        yield reading
    finally:
        READINGS.remove(reading)
