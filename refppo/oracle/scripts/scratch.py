"""A folder that takes a script's writes. It mirrors the file system: /a/b stands at ROOT/a/b."""

import builtins
import io
import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

MOST_ENTRIES = 5000
MOST_BYTES = 200 * 2**20


def shadow(root: Path, path: Any) -> Path:
    """Where a path stands in the scratch folder, once any links are followed."""
    real = Path(os.fsdecode(path)).resolve()
    return real if real.is_relative_to(root) else root / real.relative_to(real.anchor)


def copy_folder(root: Path, folder: Path) -> Path:
    """Copy the folder, so that relative paths find their files: the nearest entries, then the smallest files."""
    copy = shadow(root, folder)
    copy.mkdir(parents=True, exist_ok=True)
    folders, files = [folder], []

    def entries() -> Any:
        for parent in folders:
            with suppress(OSError):
                yield from sorted(parent.iterdir())

    for entry in islice(entries(), MOST_ENTRIES):
        with suppress(OSError):
            if entry.is_file():
                files.append((entry.stat().st_size, entry))
            elif entry.is_dir() and not _is_passed_over(root, entry):
                (copy / entry.relative_to(folder)).mkdir()
                folders.append(entry)
    room = MOST_BYTES
    for size, entry in sorted(files):
        room -= size
        if room >= 0:
            with suppress(OSError):
                shutil.copyfile(entry, copy / entry.relative_to(folder))
    return copy


def _is_passed_over(root: Path, folder: Path) -> bool:
    return folder.name.startswith(".") or folder == root or (folder / "pyvenv.cfg").exists()


def take_over(root: Path, patches: ExitStack, torch: Any) -> None:
    """Turn Python's and torch's ways to write, move and delete a file towards the scratch folder."""
    real_open = io.open

    def is_path(path: Any) -> bool:
        return isinstance(path, str | bytes | os.PathLike) and not Path(os.fsdecode(path)).is_char_device()

    def to_write(path: Any) -> Any:
        if not is_path(path):
            return path
        copy = shadow(root, path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        return copy

    def to_read(path: Any) -> Any:
        return shadow(root, path) if is_path(path) and shadow(root, path).is_file() else path

    def scratch_open(file: Any, mode: str = "r", *args: Any, **options: Any) -> Any:
        if not set(mode) & set("wxa+"):
            return real_open(to_read(file), mode, *args, **options)
        copy = to_write(file)
        if "w" not in mode and is_path(file) and not copy.exists() and Path(os.fsdecode(file)).is_file():
            with real_open(file, "rb") as original:
                copy.write_bytes(original.read())
        return real_open(copy, mode, *args, **options)

    def moving(real: Callable[..., Any]) -> Any:
        def move(src: Any, dst: Any, **options: Any) -> None:
            with suppress(IsADirectoryError, FileNotFoundError), scratch_open(src, "r+b"):
                pass
            real(shadow(root, src), to_write(dst), **options)

        return move

    def deleting(real: Callable[..., Any]) -> Any:
        def delete(path: Any, *args: Any, **options: Any) -> None:
            if options.get("dir_fd") is not None:  # within a tree that is already the scratch folder's
                real(path, *args, **options)
            elif shadow(root, path).exists() or not Path(os.fsdecode(path)).exists():
                real(shadow(root, path), *args, **options)

        return delete

    real_save = torch.save
    changes = [
        (builtins, "open", scratch_open),
        (io, "open", scratch_open),
        (torch, "save", lambda obj, f, *args, **options: real_save(obj, to_write(f), *args, **options)),
        *((os, name, moving(getattr(os, name))) for name in ("rename", "replace")),
        *((os, name, deleting(getattr(os, name))) for name in ("remove", "unlink")),
        (shutil, "rmtree", deleting(shutil.rmtree)),
    ]
    for owner, name, new in changes:
        patches.enter_context(patch.object(owner, name, new))
