from itertools import combinations

from matplotlib.colors import to_rgba

from refppo.pictures import new_figure
from refppo.runs.studies.plots import draw

BANDED = [
    {"steps": 10, "iqm": 2, "interval": [1, 4], "range": [0, 5]},
    {"steps": 20, "iqm": 6, "interval": [5, 9], "range": [4, 9]},
]
BARE = [{"steps": 10, "iqm": 3, "interval": None, "range": [2, 7]}]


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
    [legend] = panel.figure.legends
    assert [key.get_color() for key in legend.get_lines()] == [line.get_color() for line in panel.lines]
    assert [text.get_text() for text in legend.get_texts()] == [
        f"{name} (2 of 3 runs)" for name in ("_a", r"\$\b\$", "failed")
    ]
    labels = panel.get_title(), panel.get_xlabel(), panel.get_ylabel()
    assert labels == (r"\$e\$", "steps", "training return (IQM, 95% interval)")


def test_where_no_curve_has_an_interval_the_band_is_the_range_and_says_so():
    [panel] = panels({"e": {"a": variant(BARE)}})
    assert set(map(tuple, panel.collections[0].get_paths()[0].vertices)) == {(10, 2), (10, 7)}
    assert panel.get_ylabel() == "training return (IQM, range of the runs)"


def test_the_panels_of_environments_are_stacked_in_order():
    first, second = panels({"e": {"a": variant()}, "f": {"a": variant()}})
    assert [panel.get_subplotspec().get_geometry() for panel in (first, second)] == [
        (2, 1, 0, 0),
        (2, 1, 1, 1),
    ]
    assert first.figure.get_size_inches().tolist() == [7, 8]


def test_lines_are_dashed_once_the_colours_repeat():
    [panel] = panels({"e": {name: variant() for name in "abcdefghijk"}})
    assert [line.get_linestyle() for line in panel.lines] == ["-"] * 10 + ["--"]
    assert len({line.get_color() for line in panel.lines[:10]}) == 10


def test_each_legend_stands_beside_the_top_of_its_panel():
    for number, panel in enumerate(panels({"e": {"a": variant()}, "f": {"a": variant()}})):
        legend = panel.figure.legends[number].get_window_extent()
        assert 0 < legend.x0 - panel.bbox.x1 < 20
        assert 0 < panel.bbox.y1 - legend.y1 < 20


def test_a_panel_grows_with_its_legend():
    [panel] = panels({"e": {str(number): variant() for number in range(18)}})
    assert panel.figure.get_size_inches().tolist() == [7, 4.5]


def test_twenty_variants_and_a_long_name_neither_cover_anything_nor_squeeze_the_panels():
    variants = {name: variant() for name in ["long " * 20, *"abcdefghijklmnopqrs"]}
    first, second = panels({"e": variants, "f": variants})
    first.figure.draw_without_rendering()
    boxes = [part.get_tightbbox() for part in [first, second, *first.figure.legends]]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert first.get_position().width > 0.8
