"""The user's files that a piece of work read, code and data, and whether they are the same here and now.

A file's name holds on any machine: `package:path` from the folder that has the package, or `:path` as the
work opened it. What it looked for in vain counts too, and so do the names in a folder that it listed.

These do not count: installed packages that the work does not name, files that it wrote, files in hidden
folders, the system's files, and files that only C code or another process opens.
"""

import os
import re
import sys
from collections.abc import Callable, Collection
from hashlib import file_digest, sha256
from pathlib import Path
from sys import addaudithook
from time import time
from typing import Any, TypeAlias

from refppo.names import is_own_file, places

Sources: TypeAlias = dict[str, str | None]  # a digest for each name, or None if there is no such file
# Libraries read these for themselves: the system's files, caches in hidden folders, and bytecode.
NO_SOURCE = re.compile(r"^/(proc|sys|dev|etc|usr/lib|usr/share)/|(^|/)\.[^./][^/]*/|__pycache__/")
BYTECODE = "__pycache__"


def is_readable(path: str | Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)


def _digest(path: Path) -> str | None:
    if os.path.isdir(path):
        names = sorted(entry.name for entry in path.glob("[!.]*") if entry.name != BYTECODE)
        return sha256(ascii(names).encode()).hexdigest()
    if not is_readable(path):
        return None
    with path.open("rb") as file:
        return file_digest(file, sha256).hexdigest()


def digest(name: str) -> str | None:
    package, _, path = name.partition(":")
    folders = [Path(place).parent for place in places(package)] if package else [Path()]
    return next(filter(None, (_digest(folder / path) for folder in folders)), None)


def differing(theirs: Sources, ours: Callable[[str], str | None]) -> list[str]:
    """The paths of our files that they lack, or have with other contents. Runs may add to a folder."""
    names = [
        name for name, found in theirs.items() if not name.endswith("/") and ours(name) not in (found, None)
    ]
    return [name.partition(":")[2] for name in names]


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
    return {_name(path, homes): _digest(path) or "unreadable" for path in paths}  # as in a zip file


class Reading:
    """Watches this process from now on. The files of `packages` count even if they are installed.

    It takes each file's digest as it is first read, since it may be edited while the work goes on.
    """

    def __init__(self, packages: Collection[str]) -> None:
        self.packages, self.folder, self.start = packages, Path.cwd(), time()
        self.places = [place for package in packages for place in places(package)]
        self.read: dict[Path, str | None] = {}
        self.given: dict[Path, Path] = {}  # each path as the work first gave it
        self.written: set[Path] = set()
        self.imports: list[tuple[str, str]] = []  # each module, and the file that asked for it
        addaudithook(self.hear)

    def note(self, file: str | bytes | os.PathLike[str], flags: int = os.O_RDONLY) -> None:
        path = Path(os.path.abspath(given := Path(os.fsdecode(file))))
        if flags & (os.O_WRONLY | os.O_RDWR) and BYTECODE not in path.parts:
            self.written.add(path)
        if path not in self.given:  # the digest's own reading comes here too
            self.given[path] = given
            is_watched = is_own_file(str(path)) or any(map(path.is_relative_to, self.places))
            # What is newer than the work is its own output, perhaps written in C, as by torch.save.
            is_new = is_readable(path) and self.start < path.stat().st_mtime < time()
            if is_watched and not (is_new or flags & os.O_WRONLY):
                self.read[path] = _digest(path)

    def _is_output(self, path: Path) -> bool:
        """Whether the work has written in this folder, or has made, changed or removed this file."""
        before, now = self.read[path], _digest(path)
        if os.path.isdir(path):
            return before != now or any(written.is_relative_to(path) for written in self.written)
        if path in self.written:
            return before != now or now is None
        return before != now and None in (before, now)

    def sources(self) -> Sources:
        homes, sources = _homes(self.packages), loaded_code(self.packages)
        for module, caller in self.imports:
            package = module.partition(".")[0]
            is_own = any(package == own for _, own in homes) or (is_readable(caller) and is_own_file(caller))
            if is_own and module not in sys.modules:
                stem = f"{package}:{module.replace('.', '/')}"
                sources |= {name: digest(name) for name in (f"{stem}.py", f"{stem}/__init__.py")}
        for path in [*self.read]:
            if self.given[path].is_absolute():
                name = _name(path, homes)
            else:
                name = f":{Path(os.path.relpath(path, self.folder)).as_posix()}"
            name += "/" if os.path.isdir(path) else ""
            if not (NO_SOURCE.search(name.partition(":")[2]) or self._is_output(path)):
                sources[name] = self.read[path]
        return sources

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        """One of Python's audit events."""
        heard: tuple[Any, ...] = event, *arguments
        match heard:
            case "open", str() | bytes() | os.PathLike() as file, _, flags:
                self.note(file, flags)
            case "exec", code if is_readable(code.co_filename):  # from bytecode, no source is opened
                self.note(code.co_filename)
            case "os.listdir" | "os.scandir", folder if not isinstance(folder, int):
                if "importlib" not in _caller():  # which lists every folder on the search path
                    self.note(folder or os.curdir)
            case "import", module, *_:
                self.imports.append((module, _caller()))


def _caller() -> str:
    """The file of the code that caused the event."""
    return sys._getframe(2).f_code.co_filename
