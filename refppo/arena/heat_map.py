"""Draw a win-rate matrix."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from refppo.pictures import check_path, label, new_figure


def blank_figure(path: Path) -> Any:
    """Call this before the games, so that none is played for a picture that cannot be made."""
    check_path(path, "a heat map")
    return new_figure()


def draw(figure: Any, names: Sequence[str], matrix: Sequence[Sequence[float]]) -> None:
    # Half an inch for each cell's number, and room around them.
    figure.set_size_inches([3 + len(names) / 2] * 2)
    axes = figure.subplots()
    # The scale is wider than the scores, since black numbers would not show on its darkest colours.
    axes.imshow(matrix, cmap="RdBu", vmin=-0.25, vmax=1.25)
    places = range(len(names))
    labels = [label(name) for name in names]
    axes.set_xticks(places, labels, rotation=90)
    axes.set_yticks(places, labels)
    axes.set_title("Score of the row against the column")
    for row, column in product(places, places):
        axes.text(column, row, f"{matrix[row][column]:.2f}", ha="center", va="center")
