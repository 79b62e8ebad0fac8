"""Opens a file and hands back what it holds, by the names in the file. Nothing is ever unpickled."""

import json
import math
import zipfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.lib import format as npy
from safetensors import safe_open

from refppo.oracle.errors import InputError
from refppo.oracle.files.tables import read_table
from refppo.oracle.formula import Case
from refppo.oracle.names import our_name

MEBIBYTE = 2**20
MOST_MEBIBYTES = 2048
MOST_JSON_MEBIBYTES = 256  # parsed, it takes several times the space
DEEPEST = 8  # objects within objects


def read(path: Path) -> Case:
    """The file's contents. An array whose name means nothing to the oracle may be left unread, as None."""
    suffix = path.suffix.lower()
    if suffix not in READERS:
        raise InputError(f"only {', '.join(READERS)} files are read, and never pickles")
    _hold_to_limit(path.stat().st_size, MOST_JSON_MEBIBYTES if suffix == ".json" else MOST_MEBIBYTES)
    try:
        return READERS[suffix](path)
    except InputError:
        raise
    except Exception as error:  # on damaged bytes, these parsers raise a dozen kinds between them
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
        is_first_version = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(
            stream
        )
    if dtype.hasobject:
        raise InputError(f"{member!r} is pickled, and so is not read: save plain arrays of numbers")
    return abs(math.prod(shape)) * dtype.itemsize


def _read_safetensors(path: Path) -> Case:
    path.open("rb").close()  # for the true cause: safetensors calls any file that it cannot open missing
    with safe_open(path, "numpy") as file:
        names = file.keys()
        tensors = {name: file.get_tensor(name) if our_name(name) else None for name in names}
        return (file.metadata() or {}) | tensors


def _read_json(path: Path) -> Case:
    content = json.loads(path.read_bytes(), object_pairs_hook=_once_each)
    return content if isinstance(content, dict) and "answers" in content else _leaves(content, [])


def _once_each(pairs: list[tuple[str, Any]]) -> Case:
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise InputError(f"{name!r} is given twice")
    return dict(pairs)


def _leaves(value: Any, keys: list[str]) -> Case:
    """What is no object, by the keys that lead to it. A list of records, one for each step, gives columns.

    >>> _leaves({"config": {"gamma": 0.5}, "rows": [{"r": 1}, {"r": 2}]}, [])
    {'config/gamma': 0.5, 'rows/r': [1, 2]}
    """
    if len(keys) > DEEPEST:
        raise InputError(f"its objects are nested more than {DEEPEST} deep")
    if value and isinstance(value, list) and all(isinstance(row, dict) for row in value):
        names = dict.fromkeys(name for row in value for name in row)
        value = {name: [row.get(name) for row in value] if our_name(name) else None for name in names}
    if not isinstance(value, dict):
        return {"/".join(keys): value}
    if all(map(str.isdecimal, value)):  # a column as pandas writes it
        return {"/".join(keys): [value[row] for row in sorted(value, key=int)]}
    return {name: leaf for key in value for name, leaf in _leaves(value[key], [*keys, key]).items()}


READERS: dict[str, Callable[[Path], Case]] = {
    ".npz": _read_npz,
    ".safetensors": _read_safetensors,
    ".json": _read_json,
    ".csv": read_table,
    ".tsv": read_table,
}
