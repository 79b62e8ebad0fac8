"""A run's log.jsonl: a line of JSON for each update."""

import json
import os
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import BaseModel

from refppo.errors import InputError
from refppo.files import check_version, naming, write_whole

Row: TypeAlias = dict[str, Any]
LOG, VERSION = "log.jsonl", 1


class _Episode(BaseModel, strict=True):
    total_reward: float


class _Evaluation(BaseModel, strict=True):
    mean_return: float


class _Needed(BaseModel, strict=True):
    """What resuming reads from a row."""

    steps: int
    episodes: list[_Episode]


def _line(row: Row) -> bytes:
    return f"{json.dumps({'format_version': VERSION, **row})}\n".encode()


def write_log(folder: Path, rows: list[Row]) -> None:
    write_whole(folder / LOG, b"".join(map(_line, rows)))


def append_to_log(folder: Path, row: Row) -> None:
    size = (folder / LOG).stat().st_size
    try:
        with naming(folder / LOG), (folder / LOG).open("ab") as log:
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
            check_version(path, row.pop("format_version"), VERSION)
            _Needed.model_validate(row)
            if row.get("evaluation") is not None:
                _Evaluation.model_validate(row["evaluation"])
            rows.append(row)
        except InputError:
            raise
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
            if line.endswith(b"\n") and not line.isspace():
                raise InputError(f"line {number} of {path} is damaged; delete that line") from None
    return rows
