"""Reads a table as spreadsheets, pandas and print statements write it: one row for each step.

The header is the line that has the most known names, and may begin with #. Lines with no step in them, such
as titles, comments, footers and repeated headers, are skipped, and the report gives their numbers.
"""

import csv
from io import BytesIO
from typing import Any

from refppo.oracle.errors import InputError
from refppo.oracle.files.cells import read_cell
from refppo.oracle.files.columns import GROUPS, MAY_BE_MISSING, OPTIONAL, POLICY, SCALARS, column_name
from refppo.oracle.formula import Case
from refppo.oracle.report import listing

LAST_HEADER_LINE = 50
DELIMITERS = ("\t", ";", ",", "|")
DECIMALS_OR_THOUSANDS = r"-?[1-9]\d{0,2},\d{3}"
MAY_BE_BLANK = (*MAY_BE_MISSING, *SCALARS, "last_done")


def read_table(text: str) -> tuple[Case, list[str]]:
    """Each column by its heading, and a note of the lines that held no step. An unknown column is None."""
    import pandas as pd  # it takes longer to load than most checks take to run

    lines = text.split("\n")
    above, headings, delimiter = _header(lines[:LAST_HEADER_LINE])
    places = {place: heading for place, heading in enumerate(headings) if column_name(heading)}
    if len({*places.values()}) < len(places):
        raise InputError(f"line {above}: two columns have the same heading")
    width = len(headings)
    # pandas takes the width from the first row, so one is put in front that has room for a cell too many.
    first = delimiter.join(map(str, [*range(width), width]))
    cells = pd.read_csv(
        BytesIO("\n".join([first, *lines[above:]]).encode()),
        sep=r"\s+" if delimiter == " " else delimiter,
        header=None,
        usecols=[*places, width],
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )[1:].map(str.strip)
    cells.index += above
    numbers = cells[[*places]].map(read_cell)
    # A comment or a footer may have a number too, but has more words.
    numeric = [place for place in places if column_name(places[place]) not in GROUPS + POLICY]
    words = cells[numeric].map(lambda text: read_cell(text) is None)
    is_step = numbers.notna().sum(axis=1) >= words.sum(axis=1).clip(1)
    skipped = [*range(1, above), *cells.index[~is_step & (cells != "").any(axis=1)]]
    cells, numbers = cells[is_step], numbers[is_step]
    if cells.empty:
        raise InputError("there are no rows of numbers below the header")
    if too_long := [*cells.index[cells[width] != ""]]:
        raise InputError(f"line {too_long[0]} has more cells than the {width} of the header")

    contents: Case = dict.fromkeys(headings)
    for place, heading in places.items():
        contents[heading] = _column(heading, cells[place], numbers[place], delimiter)
    return contents, [f"These lines hold no step, and were skipped: {listing(skipped)}."] if skipped else []


def _delimiter(line: str) -> str:
    """The sniffer that pandas would use takes a space for the delimiter of `"a", "b"`."""
    commonest = max(DELIMITERS, key=line.count)
    return commonest if commonest in line else " "


def _header(lines: list[str]) -> tuple[int, list[str], str]:
    """The number and the cells of the line that names the most columns, and what splits the rows below it."""
    bare = [line.removeprefix("#").strip(" ") for line in lines]  # np.savetxt writes a # first
    # Of two that name as many, the first is a title. A header that is repeated counts where it first stands.
    header = max(reversed(dict.fromkeys(bare)), key=_count_names)
    if _count_names(header) < 2:
        raise InputError(
            f"no header with names such as rewards and values in the first {LAST_HEADER_LINE} lines"
        )
    number, delimiter = bare.index(header) + 1, _delimiter(header)
    headings = [
        cell.strip() for cell in next(csv.reader([header], delimiter=delimiter, skipinitialspace=True))
    ]
    rows = [line for line in bare[number:] if line]
    if rows and not any(delimiter in row for row in rows):  # np.savetxt takes the header as it is given
        delimiter = _delimiter(rows[0])
    # pandas' to_string() leaves spaces above its index.
    has_index = lines[number - 1].startswith(" ") and any(
        len(row.split()) == len(headings) + 1 for row in rows
    )
    return number, ["", *headings] if has_index and delimiter == " " else headings, delimiter


def _count_names(line: str) -> int:
    """Settings do not count, since a row of them may stand above the header."""
    words = set(line.split(_delimiter(line)))
    return len({*map(column_name, words)} - {None, *SCALARS})


def _column(heading: str, cells: Any, numbers: Any, delimiter: str) -> Any:
    """The numbers of a column or, of one that may be text, the text. The two series are indexed by line."""
    name = column_name(heading)
    for line, text in cells[numbers.isna()].drop_duplicates().items():
        is_blank = read_cell(text) is not None
        if name in OPTIONAL and not is_blank:
            return cells.tolist()
        if not is_blank or name not in MAY_BE_BLANK + OPTIONAL:
            raise InputError(f"line {line}: {heading} is {text[:40]!r}, where it must be a number")
    if delimiter == "," and (ambiguous := [*cells[cells.str.fullmatch(DECIMALS_OR_THOUSANDS)].items()]):
        line, text = ambiguous[0]
        reason = "whose comma may mark decimals or thousands: use a decimal point"
        raise InputError(f"line {line}: {heading} is {text!r}, {reason}")
    return numbers.tolist()
