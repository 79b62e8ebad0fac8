import sys
from pathlib import Path

from refppo.arena.heat_map import blank_figure, draw
from tests.helpers import refuses

NAMES, MATRIX = ["$\\oops$", "b", "c"], [[0.5, 0.25, 0], [0.75, 0.5, 0.126], [1, 0.874, 0.5]]


def test_each_cell_has_its_number_under_its_names_on_a_scale_that_is_the_same_for_any_matrix():
    figure = blank_figure(Path("a.png"))
    draw(figure, NAMES, MATRIX)
    [axes] = figure.axes
    [image] = axes.images
    assert (image.get_array().tolist(), image.get_clim(), image.cmap.name) == (MATRIX, (-0.25, 1.25), "RdBu")
    cells = {text.get_position(): text.get_text() for text in axes.texts}
    assert [cells[column, 1] for column in range(3)] == ["0.75", "0.50", "0.13"]
    assert {(text.get_ha(), text.get_va()) for text in axes.texts} == {("center", "center")}
    assert (axes.get_title(), *figure.get_size_inches()) == ("Score of the row against the column", 4.5, 4.5)
    for labels, angle in (axes.get_xticklabels(), 90), (axes.get_yticklabels(), 0):
        # Matplotlib prints \$ as a dollar sign, so a name is never taken for a formula.
        assert [label.get_text() for label in labels] == [r"\$\oops\$", "b", "c"]
        assert {label.get_rotation() for label in labels} == {angle}


def test_a_picture_that_cannot_be_made_is_refused(monkeypatch):
    with refuses("cannot write a heat map to a.jpg; end its name with .png or .svg"):
        blank_figure(Path("a.jpg"))
    with refuses("cannot write nowhere/a.png; make its folder first"):
        blank_figure(Path("nowhere/a.png"))
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with refuses("this needs a package that is missing; run: pip install matplotlib"):
        blank_figure(Path("a.png"))
