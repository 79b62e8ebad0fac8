"""Reads a CSV file as spreadsheets, pandas and print statements write it: one row for each step."""

import csv
import json
import re
from array import array
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.files.arrays import FRACTIONS, MAY_BE_MISSING, RESULTS, SIZES
from refppo.oracle.formula import Case
from refppo.oracle.names import our_name

DELIMITERS = (",", ";", "\t", "|", " ")
LAST_HEADER_LINE = 50
LONGEST_HEADER = 100_000
WORDS = {"true": 1, "false": 0, "": np.nan}
MAY_BE_BLANK = (*MAY_BE_MISSING, *FRACTIONS, *SIZES, *RESULTS, "last_done")
DECIMALS_OR_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


def read_table(path: Path) -> Case:
    """Each column by its heading. A cell that may be blank is then NaN. A column of unknown name is None."""
    with path.open("rb") as raw:
        encoding = json.detect_encoding(raw.peek())
    # Bytes of a legacy encoding can stand only in titles and in text, which are not used.
    with path.open(encoding=encoding, errors="replace") as file:
        above, delimiter, headings = _find_header(file)
        columns = {place: array("d") for place, heading in enumerate(headings) if our_name(heading)}
        if len({headings[place] for place in columns}) < len(columns):
            raise InputError(f"line {above}: two columns have the same heading")
        rows = _rows(file, delimiter)
        for cells in rows:
            if not any(cells) or cells[0].startswith("#"):
                continue
            line = above + rows.line_num
            if len(cells) < len(headings) or any(cells[len(headings) :]):
                raise InputError(f"line {line} has {len(cells)} cells, and the header {len(headings)}")
            for place, column in columns.items():
                if not cells[place].strip() and our_name(headings[place]) not in MAY_BE_BLANK:
                    raise InputError(f"line {line}: {headings[place]} is empty")
                try:
                    column.append(_number(cells[place], delimiter))
                except ValueError as error:
                    raise InputError(
                        f"line {line}: {headings[place]} is {cells[place]!r}, {error}"
                    ) from error
    if not next(iter(columns.values())):
        raise InputError("there are no rows below the header")
    return dict.fromkeys(headings) | {headings[place]: np.asarray(each) for place, each in columns.items()}


def _rows(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _find_header(file: TextIO) -> tuple[int, str, list[str]]:
    """The first line that holds two of our names: its number, its delimiter and its cells."""
    for number in range(1, LAST_HEADER_LINE + 1):
        line = file.readline(LONGEST_HEADER).removeprefix("#")  # np.savetxt writes a # first
        for delimiter in DELIMITERS:
            cells = [cell.strip() for cell in next(_rows([line], delimiter))]
            known = sum(bool(our_name(cell)) for cell in cells)
            # Split at spaces, a title such as "Rewards and values of run 3" would pass for a header.
            if known >= 2 and (delimiter != " " or known == len(cells)):
                return number, delimiter, cells
    raise InputError(f"no header with names such as rewards and values in the first {LAST_HEADER_LINE} lines")


def _number(cell: str, delimiter: str) -> float:
    word = cell.strip().lower()
    if word in WORDS:
        return WORDS[word]
    if delimiter == "," and DECIMALS_OR_THOUSANDS.fullmatch(word):
        raise ValueError("whose comma may mark decimals or thousands: use a decimal point")
    try:
        return float(word.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError as error:
        raise ValueError("which is not a plain number") from error
