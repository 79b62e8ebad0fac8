"""What all plots share. matplotlib is loaded only when one is drawn."""

from io import BytesIO
from pathlib import Path
from typing import Any

from refppo.errors import InputError
from refppo.extras import require
from refppo.files import output_path, write_whole

COLOURS = 10  # matplotlib's, after which they repeat
SUFFIXES = (".png", ".svg")


def check_path(path: Path, what: str) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot write {what} to {path}; end its name with {' or '.join(SUFFIXES)}")
    output_path(path)


def new_figure(**options: Any) -> Any:
    return require("matplotlib.figure", "matplotlib").Figure(**options)


def line_style(number: int) -> str:
    return "-" if number < COLOURS else "--"


def label(name: str) -> str:
    """A user's name for a figure. A character that no font has becomes an escape, not an empty box.

    To show the character, add an installed font that has it to `font.family` in matplotlibrc.
    """
    from matplotlib import rcParams
    from matplotlib.font_manager import FontProperties, findfont, get_font

    fonts = [get_font(findfont(FontProperties(family=[family]))) for family in rcParams["font.family"]]
    letters = [
        letter if any(font.get_char_index(ord(letter)) for font in fonts) else ascii(letter)[1:-1]
        for letter in name
    ]
    return "".join(letters).replace("$", r"\$")  # a bare $ would open a formula


def save(figure: Any, path: Path) -> None:
    """The picture grows to hold what stands outside the figure, such as a long legend."""
    picture = BytesIO()
    figure.savefig(picture, format=path.suffix[1:], bbox_inches="tight")
    write_whole(output_path(path), picture.getvalue())
