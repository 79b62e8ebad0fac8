"""Draw the curves of a study."""

from typing import Any

from refppo.pictures import label, line_style
from refppo.runs.studies.summary import Figures, Summary

BANDS = {"interval": "95% interval", "range": "range of the runs"}


def draw(summary: Summary, figure: Any) -> None:
    """A panel for each environment, and in each a line and a band for each variant."""
    for number, (environment, variants) in enumerate(summary.items(), 1):
        panel = figure.add_subplot(len(summary), 1, number)
        curves = [figures["curve"] for figures in variants.values()]
        band = "interval" if any(point["interval"] for curve in curves for point in curve) else "range"
        panel.set(title=label(environment), xlabel="steps", ylabel=f"training return (IQM, {BANDS[band]})")
        for curve in curves:
            _draw_curve(panel, curve, band)
        labels = [_label(name, figures) for name, figures in variants.items()]
        # The figure's legend and not the panel's, which would shrink to make room for a long name.
        figure.legend(
            panel.lines, labels, loc="upper left", bbox_to_anchor=(1, 1), bbox_transform=panel.transAxes
        )
    height = max(4, len(labels) / 4)  # a quarter of an inch for each line of a legend
    figure.set(size_inches=(7, height * len(summary)), layout_engine="constrained")


def _draw_curve(panel: Any, curve: list[Figures], band: str) -> None:
    steps = [point["steps"] for point in curve]
    [line] = panel.plot(steps, [point["iqm"] for point in curve], linestyle=line_style(len(panel.lines)))
    if intervals := [point[band] for point in curve if point[band]]:
        lows, highs = zip(*intervals)
        panel.fill_between(steps, lows, highs, color=line.get_color(), alpha=0.2)


def _label(name: str, figures: Figures) -> str:
    return f"{label(name)} ({len(figures['scores'])} of {len(figures['runs'])} runs)"
