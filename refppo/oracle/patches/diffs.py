"""Reads a source file without changing a byte, and writes the diff that `patch -p1` and `git apply` take."""

import difflib
import linecache
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from refppo.oracle.report import Report

NO_NEWLINE = "\n\\ No newline at end of file\n"
LINE = re.compile(r".*\n|.+")
MOST_ALTERNATIVES = 3
MARK = "\N{ZERO WIDTH NO-BREAK SPACE}"


def _stored(file: str) -> str:
    """A notebook's cell has no file, so it is in the line cache."""
    path = Path(file)
    return path.read_bytes().decode() if path.is_file() else "".join(linecache.getlines(file))


def read(file: str) -> str:
    """The text, less any byte order mark."""
    return _stored(file).removeprefix(MARK)


def folder_for(files: Mapping[str, str]) -> Path:
    """Where a patch of these files applies: the current folder, or else the nearest one that has them all."""
    paths = [Path(file).resolve() for file in files]
    folders = [Path.cwd(), *paths[0].parents]
    return next(each for each in folders if all(path.is_relative_to(each) for path in paths))


def unified(files: Mapping[str, str]) -> str:
    """`files` has the new text of each."""
    lines: list[str] = []
    for file, text in files.items():
        name = Path(file).resolve().relative_to(folder_for(files)).as_posix()
        name += "\t" if " " in name else ""  # or patch would stop at the space
        stored = _stored(file)
        mark = MARK if stored.startswith(MARK) else ""
        before, after = LINE.findall(stored), LINE.findall(mark + text)
        lines += difflib.unified_diff(before, after, f"a/{name}", f"b/{name}")
    return "".join(line if line.endswith("\n") else line + NO_NEWLINE for line in lines)


def summary(files: Mapping[str, str]) -> str:
    """The changes in one line, as in "mine.py:7: x = -y"."""
    changes = []
    for file, text in files.items():
        before, after = LINE.findall(read(file)), LINE.findall(text)
        for kind, start, _, first, last in difflib.SequenceMatcher(None, before, after).get_opcodes():
            if kind != "equal":
                new = " ".join("".join(after[first:last]).split())
                change = {"replace": new, "insert": f"insert {new}", "delete": "delete"}[kind]
                changes.append(f"{Path(file).name}:{start + 1}: {change}")
    return "; ".join(changes)


def patched(files: Mapping[str, str], confirmed: Report, alternatives: Sequence[Mapping[str, str]]) -> Report:
    """The patch that gives these texts, with what its check found, and the other edits that fit."""
    names = ", ".join(each.name for each in confirmed.findings)
    verdict = f"{confirmed.verdict} ({names})" if names else confirmed.verdict
    notes = [f"With the patch, the verdict is {verdict}."]
    if (folder := folder_for(files)) != Path.cwd():
        notes.append(f"The patch applies in {folder}.")
    _, *others = dict.fromkeys(map(summary, [files, *alternatives]))
    if others:
        title = "Other edits fit too, so choose the one that you meant:"
        notes.append("\n  ".join([title, *others[:MOST_ALTERNATIVES]]))
    return Report(notes=notes, patch=unified(files))


def not_found(seconds: float) -> Report:
    return Report(notes=[f"No patch was found, in a search of at most {seconds:g} seconds."])
