import sys

from matplotlib.colors import to_rgba

from refppo.runs.studies.plots import draw, new_figure, save
from tests.helpers import refuses

BANDED = [{"steps": 10, "iqm": 2, "interval": [1, 4]}, {"steps": 20, "iqm": 6, "interval": [5, 9]}]
BARE = [{"steps": 10, "iqm": 3, "interval": None}]


def variant(curve=()):
    return {"curve": curve, "scores": [0, 0], "runs": [{}, {}, {}]}


def panels(summary):
    figure = new_figure()
    draw(summary, figure)
    return figure.axes


def test_each_variant_has_a_line_with_a_faint_band_of_its_colour_and_its_name_stays_text():
    [panel] = panels({"$e$": {"_a": variant(BARE), r"$\b$": variant(BANDED), "failed": variant()}})
    assert [line.get_xydata().tolist() for line in panel.lines] == [[[10, 3]], [[10, 2], [20, 6]], []]
    [band] = panel.collections
    assert set(map(tuple, band.get_paths()[0].vertices)) == {(10, 1), (10, 4), (20, 5), (20, 9)}
    assert tuple(band.get_facecolor()[0]) == to_rgba(panel.lines[1].get_color(), 0.2)
    assert [key.get_color() for key in panel.get_legend().get_lines()] == [
        line.get_color() for line in panel.lines
    ]
    assert [text.get_text() for text in panel.get_legend().get_texts()] == [
        f"{name} (2 of 3 runs)" for name in ("_a", r"\$\b\$", "failed")
    ]
    labels = panel.get_title(), panel.get_xlabel(), panel.get_ylabel()
    assert labels == (r"\$e\$", "steps", "training return (IQM, 95% band)")


def test_the_panels_of_environments_are_stacked_in_order():
    first, second = panels({"e": {"a": variant()}, "f": {"a": variant()}})
    assert [panel.get_subplotspec().get_geometry() for panel in (first, second)] == [
        (2, 1, 0, 0),
        (2, 1, 1, 1),
    ]
    assert first.figure.get_size_inches().tolist() == [9, 8]


def test_lines_are_dashed_once_the_colours_repeat():
    [panel] = panels({"e": {name: variant() for name in "abcdefghijk"}})
    assert [line.get_linestyle() for line in panel.lines] == ["-"] * 10 + ["--"]
    assert len({line.get_color() for line in panel.lines[:10]}) == 10


def test_the_legend_stands_beside_the_top_of_its_panel_and_room_is_made_for_it():
    [panel] = panels({"e": {"a": variant()}})
    legend = panel.get_legend().get_window_extent()
    assert 0 < legend.x0 - panel.bbox.x1 < 20
    assert 0 < panel.bbox.y1 - legend.y1 < 20
    assert panel.figure.get_constrained_layout()


def test_a_figure_is_saved_as_png(tmp_path):
    save(new_figure(), tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_without_the_extra_it_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with refuses("this needs a package that is missing; run: pip install matplotlib"):
        new_figure()
