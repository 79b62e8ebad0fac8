import sys
from itertools import combinations
from pathlib import Path

import pytest

from refppo.runs.folder import write_log
from refppo.runs.plots import draw, plot
from tests.helpers import refuses

DIAGNOSTICS = [
    "policy_loss",
    "value_loss",
    "entropy",
    "approximate_kl",
    "clip_fraction",
    "explained_variance",
]


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """Two runs of two rows. An episode ends only in the second row. The names would upset matplotlib."""
    monkeypatch.chdir(tmp_path)
    made = [Path("_a"), Path(r"$\b$")]
    for number, folder in enumerate(made):
        folder.mkdir()
        row = dict.fromkeys(DIAGNOSTICS, number)
        ended = [{"total_reward": 5 + number, "length": 2}]
        write_log(folder, [row | {"steps": 8, "episodes": []}, row | {"steps": 16, "episodes": ended}])
    return made


def test_each_measure_has_a_panel_with_a_line_for_each_run(folders):
    figure = draw(folders)
    lines = {panel.get_title(): [line.get_xydata().tolist() for line in panel.lines] for panel in figure.axes}
    assert lines == {
        "return": [[[16, 5]], [[16, 6]]],
        "evaluated return": [[], []],
        "episode length": [[[16, 2]], [[16, 2]]],
        **{name.replace("_", " "): [[[8, 0], [16, 0]], [[8, 1], [16, 1]]] for name in DIAGNOSTICS},
    }
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["_a", r"\$\b\$"]


def test_the_panels_share_one_axis_of_steps_and_a_lone_point_is_visible(folders):
    figure = draw(folders)
    assert len({panel.get_xlim() for panel in figure.axes}) == 1
    assert {(panel.get_xlabel(), panel.lines[0].get_marker()) for panel in figure.axes} == {("steps", ".")}
    assert figure.get_size_inches().tolist() == [12, 9]


def test_lines_are_dashed_once_the_colours_repeat(folders):
    assert [line.get_linestyle() for line in draw(folders * 6).axes[0].lines] == ["-"] * 10 + ["--"] * 2


def test_the_legend_hangs_below_the_middle_of_the_figure(folders):
    legend = draw(folders).legends[0].get_window_extent()
    assert legend.x0 + legend.x1 == pytest.approx(1200)
    assert -20 < legend.y1 < 0


def test_twenty_runs_neither_cover_anything_nor_squeeze_the_panels(folders):
    figure = draw(folders * 10)
    figure.draw_without_rendering()
    assert figure.axes[0].get_position().height > 0.25
    boxes = [part.get_tightbbox() for part in [*figure.axes, *figure.legends]]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


@pytest.mark.parametrize(("name", "opening"), [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml")])
def test_the_files_name_chooses_its_format(folders, name, opening):
    plot(folders, Path(name))
    assert Path(name).read_bytes().startswith(opening)


def test_another_kind_of_file_is_refused():
    with refuses("cannot write a plot to a.txt; end its name with .png or .svg"):
        plot([], Path("a.txt"))


def test_without_the_extra_it_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with refuses("this needs a package that is missing; run: pip install matplotlib"):
        draw([])


def test_a_row_that_was_edited_is_refused(tmp_path):
    write_log(tmp_path, [{"steps": 8, "episodes": []}])
    with refuses(f"{tmp_path}/log.jsonl has a row that is not as refppo wrote it: KeyError('policy_loss')"):
        draw([tmp_path])
