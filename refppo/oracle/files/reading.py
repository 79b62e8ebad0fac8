"""Opens a file and hands back what it holds, by the names in the file. Nothing is ever unpickled."""

import json
import math
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy
from safetensors import SafetensorError, safe_open

from refppo.oracle.errors import InputError
from refppo.oracle.files.tables import encoding_of, read_table
from refppo.oracle.formula import Case
from refppo.oracle.names import our_name

MEBIBYTE = 2**20
MOST_MEBIBYTES = 2048
MOST_JSON_MEBIBYTES = 256  # parsed, it takes several times the space
# What the parsers raise for a damaged file. RuntimeError covers an encrypted archive and too deep a nesting.
DAMAGE = (
    ValueError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    SafetensorError,
    TypeError,
    TokenError,
)


def read(path: Path) -> Case:
    """The file's contents. An array whose name means nothing to the oracle may be left unread, as None."""
    suffix = path.suffix.lower()
    if suffix not in READERS:
        raise InputError(
            f"save the arrays as one of {', '.join(READERS)}; other files, pickles too, are not read"
        )
    _hold_to_limit(path.stat().st_size, MOST_JSON_MEBIBYTES if suffix == ".json" else MOST_MEBIBYTES)
    try:
        return READERS[suffix](path)
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"not a readable {suffix} file: {error}") from error


def _hold_to_limit(size: int, mebibytes: int) -> None:
    if size > mebibytes * MEBIBYTE:
        raise InputError(f"it holds more than the limit of {mebibytes} MiB: save fewer steps")


def _read_npz(path: Path) -> Case:
    with zipfile.ZipFile(path) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        sizes = {name: _unpacked_size(archive, member) for name, member in members.items()}
        _hold_to_limit(sum(size for name, size in sizes.items() if our_name(name)), MOST_MEBIBYTES)
        return {
            name: npy.read_array(archive.open(member)) if our_name(name) else None
            for name, member in members.items()
        }


def _unpacked_size(archive: zipfile.ZipFile, member: str) -> int:
    with archive.open(member) as stream:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        )
        shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise InputError(f"{member!r} is pickled, and so is not read: save plain arrays of numbers")
    return abs(math.prod(shape)) * dtype.itemsize


def _read_safetensors(path: Path) -> Case:
    with safe_open(path, "numpy") as file:
        names = file.keys()
        return (file.metadata() or {}) | {
            name: file.get_tensor(name) if our_name(name) else None for name in names
        }


def _read_json(path: Path) -> Case:
    content = json.loads(path.read_text(encoding_of(path)), object_pairs_hook=_once_each)
    if isinstance(content, list) and all(
        isinstance(row, dict) for row in content
    ):  # one record for each step
        names = dict.fromkeys(name for row in content for name in row)
        return {name: [row.get(name) for row in content] for name in names}
    if not isinstance(content, dict):
        raise InputError("expected an object of named arrays, or a list of records")
    flat: Case = {}
    for name, value in content.items():
        if not isinstance(value, dict):
            flat[name] = value
        elif all(map(str.isdecimal, value)):  # a column as pandas writes it
            flat[name] = [value[row] for row in sorted(value, key=int)]
        else:
            flat |= {f"{name}/{inner}": item for inner, item in value.items()}
    return flat


def _once_each(pairs: list[tuple[str, Any]]) -> Case:
    content: Case = {}
    for name, value in pairs:
        if name in content:
            raise InputError(f"{name!r} is given twice")
        content[name] = value
    return content


READERS: dict[str, Callable[[Path], Case]] = {
    ".npz": _read_npz,
    ".safetensors": _read_safetensors,
    ".json": _read_json,
    ".csv": read_table,
    ".tsv": read_table,
}
