"""Reads a CSV file as spreadsheets, pandas and print statements write it: one row for each step."""

import codecs
import csv
import re
from collections.abc import Iterable
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Case
from refppo.oracle.names import our_name

DELIMITERS = ",;\t| "
LINES_BEFORE_HEADER = 50
LONGEST_HEADER = 100_000
LINES_AT_ONCE = 4096
SPELLINGS = {"true": "1", "false": "0", "\N{MINUS SIGN}": "-"}


def encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        wide = file.peek().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return "utf_16" if wide else "utf_8_sig"


def read_table(path: Path) -> Case:
    """Each column by its heading. A blank cell is NaN, and a column of unknown name is left unread, as None."""
    # Bytes of a legacy encoding can stand only in titles and in text, which are not used.
    with path.open(encoding=encoding_of(path), errors="replace") as file:
        number, delimiter, headings = _find_header(iter(partial(file.readline, LONGEST_HEADER), ""))
        used = [heading for heading in headings if our_name(heading)]
        if len(set(used)) < len(used):
            raise InputError(f"line {number}: two columns have the same heading")
        blocks = []
        for lines in iter(lambda: list(islice(file, LINES_AT_ONCE)), []):
            blocks.append(_parse(lines, number + 1, delimiter, headings))
            number += len(lines)
    if not sum(map(len, blocks)):
        raise InputError("there are no rows below the header")
    columns = {
        heading: np.concatenate([block[:, place] for block in blocks]) for place, heading in enumerate(used)
    }
    return dict.fromkeys(headings) | columns


def _cells(line: str, delimiter: str) -> list[str]:
    cells = (
        line.split()
        if delimiter == " "
        else next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    )
    return [cell.strip() for cell in cells]


def _find_header(lines: Iterable[str]) -> tuple[int, str, list[str]]:
    """The first line of mostly names that holds two of ours: its number, its delimiter and its cells."""
    for number, line in enumerate(islice(lines, LINES_BEFORE_HEADER + 1), start=1):
        for delimiter in DELIMITERS:
            cells = _cells(line.removeprefix("#"), delimiter)  # np.savetxt writes a # first
            known = sum(bool(our_name(cell)) for cell in cells)
            # Split at spaces, a title such as "Rewards and values of run 3" would pass for a header.
            if known >= 2 and (delimiter != " " or known == len(cells)):
                return number, delimiter, cells
    raise InputError(
        f"no header with names such as rewards and values within {LINES_BEFORE_HEADER} lines of the top"
    )


def _parse(lines: list[str], first: int, delimiter: str, headings: list[str]) -> Array:
    """The known columns of these lines, the first of which has the number `first`."""
    used = [index for index, heading in enumerate(headings) if our_name(heading)]
    try:
        return _parse_tidy(lines, delimiter, used, len(headings))
    except ValueError:
        rows = []
        for number, line in enumerate(lines, start=first):
            cells = _cells(line, delimiter)
            if any(cells) and not line.startswith("#"):
                if len(cells) < len(headings) or any(cells[len(headings) :]):
                    raise InputError(
                        f"line {number} has {len(cells)} cells, and the header {len(headings)}"
                    ) from None
                rows.append(
                    [_number(cells[index], delimiter, f"line {number}: {headings[index]}") for index in used]
                )
        return np.array(rows).reshape(len(rows), len(used))


def _parse_tidy(lines: list[str], delimiter: str, used: list[int], width: int) -> Array:
    """Ten times as fast as reading cell by cell, for full rows of plain numbers. Others raise ValueError."""
    text = "".join(lines)
    if text.count(delimiter) != len(lines) * (width - 1) or "#" in text:
        raise ValueError
    rows = _plain(text, delimiter).splitlines()
    return np.loadtxt(rows, delimiter=delimiter, usecols=used, ndmin=2)


def _plain(text: str, delimiter: str) -> str:
    text = text.lower()
    for spelling, plain in SPELLINGS.items():
        text = text.replace(spelling, plain)
    return text if delimiter == "," else text.replace(",", ".")


def _number(cell: str, delimiter: str, where: str) -> float:
    if delimiter == "," and re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell):
        raise InputError(
            f"{where} is {cell!r}, whose comma may mark decimals or thousands: use a decimal point"
        )
    try:
        return float(_plain(cell, delimiter).replace(",", ".") or np.nan)
    except ValueError:
        raise InputError(f"{where} is {cell!r}, which is not a number") from None
