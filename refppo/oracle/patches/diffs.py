"""Reads a source file without changing a byte, and writes the diff that `patch -p1` and `git apply` take."""

import difflib
import linecache
import re
from collections.abc import Mapping
from pathlib import Path

NO_NEWLINE = "\n\\ No newline at end of file\n"
MARK = "\N{ZERO WIDTH NO-BREAK SPACE}"


def read(file: str) -> str:
    """The text, less any byte order mark. A notebook's cell has no file, and is in Python's cache of lines."""
    path = Path(file)
    return path.read_bytes().decode("utf-8-sig") if path.is_file() else "".join(linecache.getlines(file))


def folder_for(files: Mapping[str, str]) -> Path:
    """Where a patch of these files applies: the current folder, or else the nearest one that has them all."""
    paths = [Path(file).resolve() for file in files]
    folders = [Path.cwd(), *paths[0].parents]
    return next(each for each in folders if all(path.is_relative_to(each) for path in paths))


def unified(files: Mapping[str, str]) -> str:
    """`files` has the new text of each."""
    lines: list[str] = []
    for file, text in files.items():
        path = Path(file).resolve()
        mark = MARK if path.is_file() and path.read_bytes().startswith(MARK.encode()) else ""
        name = path.relative_to(folder_for(files)).as_posix()
        name += "\t" if " " in name else ""  # or patch would stop at the space
        before, after = (re.findall(r".*\n|.+", mark + each) for each in (read(file), text))
        lines += difflib.unified_diff(before, after, f"a/{name}", f"b/{name}")
    return "".join(line if line.endswith("\n") else line + NO_NEWLINE for line in lines)


def summary(file: str, text: str) -> str:
    """The change in one line, as in "mine.py:7: `x = -y`"."""
    before, after = (re.findall(r".*\n|.+", each) for each in (read(file), text))
    changes = [each for each in difflib.SequenceMatcher(None, before, after).get_opcodes() if each[0] != "equal"]
    return "; ".join(
        f"{Path(file).name}:{start + 1}: "
        + (f"`{' '.join(''.join(after[first:last]).split())}`" if first < last else "deleted")
        for _, start, _, first, last in changes
    )
