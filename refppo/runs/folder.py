"""The files of a run: config.json, log.jsonl and the last few checkpoints."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

from filelock import FileLock, Timeout

from refppo.errors import InputError
from refppo.files import DRAFT, check_version, write_whole
from refppo.runs import config_files
from refppo.runs.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from refppo.runs.settings import Settings

Row: TypeAlias = dict[str, Any]
CONFIG, LOG, LOCK = "config.json", "log.jsonl", ".lock"
LOG_VERSION = 1


def default_folder(env: str, existing: bool) -> Path:
    """runs/ENV, then runs/ENV-2 and so on: the newest that exists, or else the one after it."""
    name = re.sub(r"[^\w-]+", "-", env)
    matches = [re.fullmatch(rf"{name}(?:-(\d+))?", path.name) for path in Path("runs").glob("*")]
    newest = max((int(match[1] or 1) for match in matches if match), default=0)
    number = newest if existing else newest + 1
    return Path("runs", f"{name}-{number}" if number > 1 else name)


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Keep other processes out of the folder. If nothing gets written, leave no trace."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        # This makes the folder too. The system drops the lock when its process ends, however that happens.
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"another process is training in {folder}; stop it, or choose another --out"
        ) from None
    try:
        with lock:
            yield
    finally:
        if not run_files(folder):
            (folder / LOCK).unlink(missing_ok=True)
            with suppress(OSError):
                for path in made:
                    path.rmdir()


def checkpoints(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(folder.glob(f"checkpoint-{'[0-9]' * 12}.safetensors"))


def run_files(folder: Path) -> list[Path]:
    others = [folder / CONFIG, folder / LOG, *folder.glob("events.out.tfevents.*")]
    return checkpoints(folder) + [path for path in others if path.exists()]


def check_free(folder: Path) -> None:
    if checkpoints(folder):
        raise InputError(
            f"{folder} already holds a run; add --resume or --overwrite, or choose another --out"
        )
    if found := run_files(folder):
        raise InputError(f"{found[0]} exists; add --overwrite to replace it, or choose another --out")


def latest_checkpoint(path: Path) -> Checkpoint:
    """Of the run in a folder. A checkpoint's own path will do too."""
    found = [path] if path.is_file() else checkpoints(path)
    if not found:
        raise InputError(f"there is no checkpoint in {path}; give the folder of a run that has trained")
    return read_checkpoint(found[-1])


def save(folder: Path, checkpoint: Checkpoint, keep: int) -> None:
    with (folder / LOG).open("ab") as log:
        os.fsync(log)  # the log must never be behind a checkpoint
    write_checkpoint(folder / f"checkpoint-{checkpoint.values['steps']:012}.safetensors", checkpoint)
    for path in [*checkpoints(folder)[:-keep], *folder.glob(f"*{DRAFT}")]:
        path.unlink()


def write_config(folder: Path, settings: Settings) -> None:
    content = {"format_version": config_files.VERSION, **settings.model_dump()}
    write_whole(folder / CONFIG, f"{json.dumps(content, indent=2)}\n".encode())


def _line(row: Row) -> bytes:
    return f"{json.dumps({'format_version': LOG_VERSION, **row})}\n".encode()


def write_log(folder: Path, rows: list[Row]) -> None:
    write_whole(folder / LOG, b"".join(map(_line, rows)))


def append_to_log(folder: Path, row: Row) -> None:
    size = (folder / LOG).stat().st_size
    try:
        with (folder / LOG).open("ab") as log:
            log.write(_line(row))
    except OSError:
        os.truncate(folder / LOG, size)  # a full disk may have taken half the row
        raise


def read_log(folder: Path) -> list[Row]:
    """The rows so far. A last line without its end is still being written, or never was, and is left out."""
    path, rows = folder / LOG, []
    if not path.is_file():
        raise InputError(f"there is no {LOG} in {folder}; give the folder of a run that has trained")
    for number, line in enumerate(path.read_bytes().splitlines(keepends=True), 1):
        try:
            row = json.loads(line)
            version = row.pop("format_version")
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
            if line.isspace() or not line.endswith(b"\n"):
                continue
            raise InputError(f"line {number} of {path} is damaged; delete that line") from None
        check_version(path, version, LOG_VERSION)
        rows.append(row)
    return rows
