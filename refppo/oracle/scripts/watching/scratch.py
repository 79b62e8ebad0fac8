"""A folder that takes a script's writes. It mirrors the file system: /a/b stands at ROOT/a/b."""

import io
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from unittest.mock import patch

import safetensors.torch
import torch

from refppo.oracle.patches.guard import WRITING

MOST_ENTRIES = 5000
MOST_BYTES = 200 * 2**20
# The name of `open` in each module. One that is loaded later takes the redirected one by itself.
OPENS = {"builtins": "open", "io": "open", "tarfile": "bltn_open", "bz2": "_builtin_open"}
# Python's audit events that change files, each with the positions of their paths.
CHANGES = {
    "open": [0],
    "os.truncate": [0],
    "os.remove": [0],
    "os.rmdir": [0],
    "shutil.rmtree": [0],
    "os.rename": [0, 1],
    "os.link": [0, 1],  # a write to the new name would change the old file
    "os.symlink": [1],
}


def _is_file_name(path: Any) -> bool:
    return isinstance(path, str | bytes | os.PathLike) and not os.fsdecode(path).startswith(
        ("/dev/", "/proc/")
    )


def _real(path: Any) -> Path:
    return Path(os.path.realpath(os.fsdecode(path)))


def _is_outside(folder: Path, path: Any) -> bool:
    return _is_file_name(path) and not _real(path).is_relative_to(folder)


def guard(root: Path, event: str, arguments: Any) -> None:
    """An audit hook that refuses a change outside the root that has come by a way that is not redirected."""
    if event in CHANGES and (event != "open" or arguments[2] & WRITING):
        for path in (arguments[position] for position in CHANGES[event]):
            if _is_outside(root, path):
                raise PermissionError(f"refppo does not let a script change {os.fsdecode(path)} in this way")


def _entries(folders: list[Path]) -> Iterator[Path]:
    for folder in folders:
        with suppress(OSError):
            yield from sorted(folder.iterdir())


def copy_folder(folder: Path, copy: Path, passed_over: Path) -> None:
    """The nearest entries, and of those the smallest files. What the copy already has is kept."""
    copy.mkdir(parents=True, exist_ok=True)
    folders, files, room = [folder], [], MOST_BYTES
    for entry in islice(_entries(folders), MOST_ENTRIES):
        with suppress(OSError):
            if entry.is_file():
                files.append((entry.stat().st_size, entry))
            elif entry.is_dir() and not (
                entry.name.startswith(".") or entry == passed_over or (entry / "pyvenv.cfg").exists()
            ):
                (copy / entry.relative_to(folder)).mkdir(exist_ok=True)
                folders.append(entry)
    for size, entry in sorted(files):
        room -= size
        with suppress(OSError):
            if room >= 0:
                with entry.open("rb") as original, (copy / entry.relative_to(folder)).open("xb") as new:
                    shutil.copyfileobj(original, new)


class Scratch:
    """`root` lies in `home`, all of which a script may change."""

    def __init__(self, root: Path, home: Path) -> None:
        self.root, self.home, self.real_open, self.real_stat = root, home, io.open, os.stat

    def shadow(self, path: Any) -> Any:
        """Where a change to this path goes. That is the path itself, if the script may change it."""
        if not _is_outside(self.home, path):
            return path
        real = _real(path)
        return self.root / real.relative_to(real.anchor)

    def to_read(self, path: Any) -> Any:
        """What the script has written there, if anything. Folders stay as they are."""
        with suppress(OSError):
            copy = self.shadow(path)
            if stat.S_ISREG(self.real_stat(copy).st_mode):
                return copy
        return path

    def to_write(self, path: Any) -> Any:
        copy = self.shadow(path)
        if _is_file_name(copy):
            _real(copy).parent.mkdir(parents=True, exist_ok=True)
        return copy

    def to_change(self, path: Any) -> Any:
        """The same, with a copy of the file that is there, or an empty folder for a folder."""
        copy = self.to_write(path)
        if copy is not path and not copy.exists():
            if _real(path).is_dir():
                copy.mkdir()
            elif _real(path).is_file():
                copy.write_bytes(_real(path).read_bytes())
        return copy

    def open(self, file: Any, mode: str = "r", *args: Any, **options: Any) -> Any:
        if "w" in mode:
            file = self.to_write(file)
        else:
            file = self.to_change(file) if {"x", "a", "+"} & set(mode) else self.to_read(file)
        return self.real_open(file, mode, *args, **options)

    def enter(self, real: Callable[..., Any], path: Any) -> None:
        copy = self.shadow(path)
        if copy is not path and _real(path).is_dir():
            copy_folder(_real(path), copy, self.home)
        real(copy)

    def open_descriptor(
        self, real: Callable[..., Any], path: Any, flags: int, *args: Any, **options: Any
    ) -> Any:
        return real(self.to_change(path) if flags & WRITING else self.to_read(path), flags, *args, **options)

    def look(self, real: Callable[..., Any], path: Any, **options: Any) -> Any:
        return real(self.to_read(path), **options)

    def change(self, real: Callable[..., Any], path: Any, *args: Any, **options: Any) -> None:
        real(self.to_change(path), *args, **options)

    def save(self, real: Callable[..., Any], obj: Any, f: Any, *args: Any, **options: Any) -> None:
        real(obj, self.to_write(f), *args, **options)

    def move(self, real: Callable[..., Any], src: Any, dst: Any, **options: Any) -> None:
        real(self.to_change(src), self.to_write(dst), **options)

    def copy_status(self, real: Callable[..., Any], src: Any, dst: Any, **options: Any) -> None:
        real(self.to_read(src), self.to_change(dst), **options)

    def delete(self, real: Callable[..., Any], path: Any, *args: Any, **options: Any) -> None:
        """What only the user has is left alone, without an error."""
        copy = self.shadow(path)
        if copy is path or copy.exists() or not _real(path).exists():
            real(copy, *args, **options)


@contextmanager
def scratch_folder(home: Path) -> Iterator[None]:
    """Work in a new copy of the current folder, and turn the usual ways to change a file towards it."""
    scratch = Scratch(Path(mkdtemp(dir=home)), home)
    ways: list[tuple[Any, str, Any]] = [
        (os, "chdir", scratch.enter),
        (os, "open", scratch.open_descriptor),
        (os, "stat", scratch.look),
        (os, "chmod", scratch.change),
        (os, "utime", scratch.change),
        (os, "rename", scratch.move),
        (os, "replace", scratch.move),
        (os, "remove", scratch.delete),
        (os, "unlink", scratch.delete),
        (shutil, "rmtree", scratch.delete),
        (shutil, "copystat", scratch.copy_status),
        (torch, "save", scratch.save),
        (torch.serialization, "save", scratch.save),
        (safetensors.torch, "serialize_file", scratch.save),
        (safetensors.torch, "safe_open", scratch.look),
    ]
    with ExitStack() as patches:
        patches.callback(os.chdir, Path.cwd())
        scratch.enter(os.chdir, Path.cwd())
        for owner, name, way in ways:
            patches.enter_context(patch.object(owner, name, partial(way, getattr(owner, name))))
        for module in OPENS.keys() & sys.modules.keys():
            patches.enter_context(patch.object(sys.modules[module], OPENS[module], scratch.open))
        # shutil looks here before it uses a function on a link.
        supported = os.supports_follow_symlinks | {os.stat, os.utime}
        patches.enter_context(patch.object(os, "supports_follow_symlinks", supported))
        yield
