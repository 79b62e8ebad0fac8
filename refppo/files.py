"""What every stored file has in common: it is written whole, and it carries a version."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from safetensors import SafetensorError, safe_open

from refppo.errors import InputError

DRAFT = ".refppo-draft"
CHECKPOINT_NAME = re.compile(r"checkpoint-\d{12}\.safetensors")
CHECKPOINT_KEY = "refppo"  # in the metadata of a checkpoint, whatever the file is called


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Any OSError in the block is reported as one of this path. A failed write would name no file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """An empty file to fill, which then takes the place of `path`.

    A reader, or a crash, sees the old file or the new one, and never a part.
    """
    draft = path.parent / f"{uuid4()}{DRAFT}"
    with naming(path):
        draft.touch()
    try:
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)  # a private file stays private
        yield draft
        with naming(path):
            sync_file(draft)  # or a power cut could leave the new name on an empty file
            draft.replace(path)
        sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    with drafting(path) as draft, naming(path):
        draft.write_bytes(content)


def sync_file(path: Path) -> None:
    with path.open("ab") as file:
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Make new names outlast a power cut, where the system can. Windows and some network drives cannot."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def output_path(path: Path) -> Path:
    """Where to write an output that the user named: a link stays a link, and no checkpoint is replaced."""
    target = path.resolve()
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}; make its folder first")
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it exists and is not a plain file")
    if CHECKPOINT_NAME.fullmatch(target.name) or _holds_checkpoint(target):
        raise InputError(f"cannot write {path}: that name is a checkpoint's; choose another name")
    return target


def _holds_checkpoint(path: Path) -> bool:
    with suppress(FileNotFoundError, SafetensorError), open_tensors(path) as file:
        return CHECKPOINT_KEY in (file.metadata() or {})
    return False


def open_tensors(path: Path) -> Any:
    path.open("rb").close()  # for the true cause: safetensors calls any file that it cannot open missing
    return safe_open(path, "numpy")


def check_version(path: Path, found: object, ours: int) -> None:
    if found not in range(1, ours + 1):
        raise InputError(f"{path} has format version {found!r}, and this refppo reads {ours}; upgrade it")
