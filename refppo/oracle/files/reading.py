"""Opens a file and hands back what it holds, by the names in the file. Nothing is ever unpickled."""

import json
import math
import zipfile
from collections.abc import Callable
from pathlib import Path

from numpy.lib import format as npy
from safetensors import safe_open

from refppo.oracle.errors import InputError
from refppo.oracle.files.columns import OPTIONAL, column_name
from refppo.oracle.files.records import read_json
from refppo.oracle.files.tables import read_table
from refppo.oracle.formula import Case

MEBIBYTE = 2**20
MOST_MEBIBYTES = 2048
MOST_JSON_MEBIBYTES = 256  # parsed, it takes several times the space
JSON = (".json", ".jsonl", ".ndjson")
TABLES = (".csv", ".tsv", ".txt")


def read(path: Path) -> tuple[Case, list[str]]:
    """The file's contents, and notes. An array that the oracle has no use for may be left unread, as None."""
    suffix = path.suffix.lower()
    size = path.stat().st_size
    if suffix not in SUFFIXES:
        raise InputError(f"only {', '.join(SUFFIXES)} files are read, and never pickles")
    _check_size(size, MOST_JSON_MEBIBYTES if suffix in JSON else MOST_MEBIBYTES)
    try:
        if suffix in ARCHIVES:
            return ARCHIVES[suffix](path), []
        # Bytes of a legacy encoding can stand only in titles and in text, which are not used.
        text = path.read_text(json.detect_encoding(path.read_bytes()), "replace")
        return (read_json(text), []) if suffix in JSON else read_table(text)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # on damaged bytes, these parsers raise a dozen kinds between them
        raise InputError(f"not a readable {suffix} file: {error}") from error


def _check_size(size: int, mebibytes: int) -> None:
    if size > mebibytes * MEBIBYTE:
        raise InputError(f"it holds more than the limit of {mebibytes} MiB: save fewer steps")


def _read_npz(path: Path) -> Case:
    with zipfile.ZipFile(path) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        sizes = {name: _unpacked_size(archive, members[name], name) for name in members if column_name(name)}
        wanted = {name: size for name, size in sizes.items() if size is not None}
        _check_size(sum(wanted.values()), MOST_MEBIBYTES)
        return dict.fromkeys(members) | {name: npy.read_array(archive.open(members[name])) for name in wanted}


def _unpacked_size(archive: zipfile.ZipFile, member: str, name: str) -> int | None:
    """None for a pickle that can be done without, as np.savez makes of a setting that is None."""
    with archive.open(member) as stream:
        is_first_version = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
    if not dtype.hasobject:
        return abs(math.prod(shape)) * dtype.itemsize
    if shape and column_name(name) not in OPTIONAL:
        raise InputError(f"{name!r} is pickled, and so is not read: save plain arrays of numbers")
    return None


def _read_safetensors(path: Path) -> Case:
    path.open("rb").close()  # for the true cause: safetensors calls any file that it cannot open missing
    with safe_open(path, "numpy") as file:
        names = file.keys()
        tensors = {name: file.get_tensor(name) if column_name(name) else None for name in names}
        return (file.metadata() or {}) | tensors


ARCHIVES: dict[str, Callable[[Path], Case]] = {".npz": _read_npz, ".safetensors": _read_safetensors}
SUFFIXES = (*ARCHIVES, *JSON, *TABLES)
