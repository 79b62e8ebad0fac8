"""A folder that takes a script's writes. It mirrors the file system: /a/b stands at ROOT/a/b."""

import builtins
import io
import os
import shutil
import stat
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

MOST_ENTRIES = 5000
MOST_BYTES = 200 * 2**20
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
# Python's audit events that change a file, each with the position of its path.
CHANGES = {
    "open": 0,
    "os.truncate": 0,
    "os.remove": 0,
    "os.rmdir": 0,
    "os.rename": 1,
    "os.symlink": 1,
    "os.link": 1,
}


def _is_file_name(path: Any) -> bool:
    return isinstance(path, str | bytes | os.PathLike) and not os.fsdecode(path).startswith(
        ("/dev/", "/proc/")
    )


def _real(path: Any) -> Path:
    return Path(os.path.realpath(os.fsdecode(path)))


def guard(root: Path, event: str, arguments: Any) -> None:
    """An audit hook that refuses a change outside the root, which has come by a way that is not redirected."""
    if event in CHANGES and (event != "open" or arguments[2] & WRITING):
        path = arguments[CHANGES[event]]
        if _is_file_name(path) and not _real(path).is_relative_to(root):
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

    def shadow(self, path: Any) -> Path:
        real = _real(path)
        return real if real.is_relative_to(self.home) else self.root / real.relative_to(real.anchor)

    def to_read(self, path: Any) -> Any:
        """What the script has written there, if anything. Folders stay as they are."""
        with suppress(OSError, ValueError):
            if _is_file_name(path) and stat.S_ISREG(self.real_stat(self.shadow(path)).st_mode):
                return self.shadow(path)
        return path

    def to_write(self, path: Any) -> Any:
        if not _is_file_name(path):
            return path
        self.shadow(path).parent.mkdir(parents=True, exist_ok=True)
        return self.shadow(path)

    def to_change(self, path: Any) -> Any:
        """The same, with a copy of what is there."""
        copy = self.to_write(path)
        if copy is not path and not copy.exists() and _real(path).is_file():
            with self.real_open(path, "rb") as original:
                copy.write_bytes(original.read())
        return copy

    def open(self, file: Any, mode: str = "r", *args: Any, **options: Any) -> Any:
        place = self.to_write if "w" in mode else self.to_change if set(mode) & set("xa+") else self.to_read
        return self.real_open(place(file), mode, *args, **options)

    def enter(self, real: Callable[..., Any], path: Any) -> None:
        if _is_file_name(path) and not _real(path).is_relative_to(self.home):
            copy_folder(_real(path).resolve(strict=True), self.shadow(path), self.home)
            path = self.shadow(path)
        real(path)

    def open_descriptor(
        self, real: Callable[..., Any], path: Any, flags: int, *args: Any, **options: Any
    ) -> Any:
        return real(self.to_change(path) if flags & WRITING else path, flags, *args, **options)

    def look(self, real: Callable[..., Any], path: Any, **options: Any) -> Any:
        return real(path if options.get("dir_fd") else self.to_read(path), **options)

    def save(self, real: Callable[..., Any], obj: Any, f: Any, *args: Any, **options: Any) -> Any:
        return real(obj, self.to_write(f), *args, **options)

    def move(self, real: Callable[..., Any], src: Any, dst: Any, **options: Any) -> None:
        real(self.to_change(src), self.to_write(dst), **options)

    def delete(self, real: Callable[..., Any], path: Any, *args: Any, **options: Any) -> None:
        if options.get("dir_fd"):  # within a tree that is being removed, which is the scratch folder's
            real(path, *args, **options)
        elif self.shadow(path).exists() or not _real(path).exists():
            real(self.shadow(path), *args, **options)


@contextmanager
def scratch_folder(home: Path) -> Iterator[None]:
    """Work in a new copy of the current folder, and turn the usual ways to change a file towards it."""
    scratch = Scratch(Path(mkdtemp(dir=home)), home)
    ways: list[tuple[Any, str, Any]] = [
        (os, "chdir", scratch.enter),
        (os, "open", scratch.open_descriptor),
        (os, "stat", scratch.look),
        (os, "rename", scratch.move),
        (os, "replace", scratch.move),
        (os, "remove", scratch.delete),
        (os, "unlink", scratch.delete),
        (shutil, "rmtree", scratch.delete),
        (torch, "save", scratch.save),
        (torch.serialization, "save", scratch.save),
        (safetensors.torch, "serialize_file", scratch.save),
    ]
    with ExitStack() as patches:
        patches.callback(os.chdir, Path.cwd())
        scratch.enter(os.chdir, Path.cwd())
        for owner, name, way in ways:
            patches.enter_context(patch.object(owner, name, partial(way, getattr(owner, name))))
        for owner in (builtins, io):
            patches.enter_context(patch.object(owner, "open", scratch.open))
        yield
