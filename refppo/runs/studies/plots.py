"""Draw the curves of a study."""

from io import BytesIO
from pathlib import Path
from typing import Any

from refppo.extras import require
from refppo.files import write_whole
from refppo.runs.studies.summary import Figures, Summary

COLOURS = 10  # matplotlib's, after which they repeat


def new_figure() -> Any:
    return require("matplotlib.figure", "matplotlib").Figure(layout="constrained")


def draw(summary: Summary, figure: Any) -> None:
    """A panel for each environment, and in each a line and a band for each variant."""
    figure.set_size_inches(9, 4 * len(summary))
    for number, (environment, variants) in enumerate(summary.items(), 1):
        panel = figure.add_subplot(len(summary), 1, number)
        panel.set(title=_plain(environment), xlabel="steps", ylabel="training return (IQM, 95% band)")
        for figures in variants.values():
            _draw_curve(panel, figures["curve"])
        labels = [_label(name, figures) for name, figures in variants.items()]
        panel.legend(panel.lines, labels, loc="upper left", bbox_to_anchor=(1, 1))


def _draw_curve(panel: Any, curve: list[Figures]) -> None:
    steps, style = [point["steps"] for point in curve], "-" if len(panel.lines) < COLOURS else "--"
    [line] = panel.plot(steps, [point["iqm"] for point in curve], linestyle=style)
    if intervals := [point["interval"] for point in curve if point["interval"]]:
        lows, highs = [low for low, _ in intervals], [high for _, high in intervals]
        panel.fill_between(steps, lows, highs, color=line.get_color(), alpha=0.2)


def _label(name: str, figures: Figures) -> str:
    return f"{_plain(name)} ({len(figures['scores'])} of {len(figures['runs'])} runs)"


def _plain(name: str) -> str:
    return name.replace("$", r"\$")  # a bare $ would open a formula


def save(figure: Any, path: Path) -> None:
    picture = BytesIO()
    figure.savefig(picture)
    write_whole(path, picture.getvalue())
