import sys

import matplotlib
import pytest

from refppo.pictures import label, line_style, new_figure, save
from tests.helpers import refuses


def test_without_the_extra_it_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with refuses("this needs a package that is missing; run: pip install matplotlib"):
        new_figure()


def test_a_figure_takes_matplotlibs_options():
    assert new_figure(dpi=7).dpi == 7


def test_lines_are_dashed_once_the_colours_repeat():
    colours = len(matplotlib.rcParams["axes.prop_cycle"])
    assert [line_style(number) for number in range(colours + 1)] == ["-"] * colours + ["--"]


def test_a_name_is_never_taken_for_a_formula():
    assert label(r"$\é$") == r"\$\é\$"  # matplotlib prints \$ as a dollar sign


def test_a_character_that_the_font_lacks_is_shown_as_its_code():
    assert label("λ 基线") == r"λ \u57fa\u7ebf"


def test_each_font_of_the_users_matplotlibrc_counts():
    # Both come with matplotlib. Only the first has the draughts piece, and only the second the hiragana.
    with matplotlib.rc_context({"font.family": ["sans-serif", "STIXGeneral"]}):
        assert label("⛀の基") == r"⛀の\u57fa"


@pytest.mark.parametrize(("name", "start"), [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml")])
@pytest.mark.filterwarnings("error")
def test_the_files_name_chooses_the_format_and_no_label_gives_a_warning(tmp_path, name, start):
    figure = new_figure()
    figure.text(0, 0, label("$\\oops$ 基线\t"))
    save(figure, tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_the_picture_grows_to_hold_a_long_name(tmp_path):
    figure = new_figure(figsize=(1, 1), dpi=100)
    figure.text(0, 0, "a long name " * 5)
    save(figure, tmp_path / "a.png")
    assert int.from_bytes((tmp_path / "a.png").read_bytes()[16:20]) > 300  # the width, in a PNG's header
