"""Copies of the package with a named fault in them. The project is the current folder, as for the gate."""

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from mutation.faults import Fault, plant, read_catalogue
from mutation.project import FAULTS, TESTS, GateError, read_source

PACKAGE, SETTINGS = Path("refppo"), Path("pyproject.toml")


def find_fault(name: str) -> Fault:
    for fault in read_catalogue().fault:
        if fault.name == name:
            return fault
    raise GateError(f"{FAULTS} has no fault named {name}")


def faulty_source(fault: Fault) -> str:
    return plant(fault, {fault.file: read_source(Path(fault.file))}).source


def read_tree(top: Path) -> dict[Path, bytes]:
    """Each file below `top`, by its path from `top`'s parent. Bytecode would remember the right code."""
    paths = [path for path in top.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    return {path.relative_to(top.parent): path.read_bytes() for path in paths}


def write_tree(folder: Path, files: Mapping[Path, bytes]) -> None:
    for path, content in sorted(files.items()):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)


def make_copy(folder: Path, fault: Fault | None, extras: Mapping[Path, bytes] = {}) -> None:
    files = read_tree(PACKAGE) | dict(extras)
    if fault:
        files[Path(fault.file)] = faulty_source(fault).encode()
    make_folder(folder, files)


def make_folder(folder: Path, files: Mapping[Path, bytes]) -> None:
    """The files are written in order, and all get one date, so that no listing shows which has the bug."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent) as drafts:  # so that an interruption leaves no half of a copy
        draft = Path(drafts, folder.name)
        write_tree(draft, files)
        now = draft.stat().st_mtime
        for path in draft.rglob("*"):
            os.utime(path, (now, now))
        draft.rename(folder)


def add_tests(folder: Path) -> None:
    """With pytest's settings, which make `folder` its root. A file that is there may have been edited."""
    files = read_tree(TESTS) | {SETTINGS: SETTINGS.read_bytes()}
    write_tree(folder, {path: content for path, content in files.items() if not (folder / path).exists()})
