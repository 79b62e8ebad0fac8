"""Draw the logs of runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from refppo.errors import InputError
from refppo.pictures import check_path, label, line_style, new_figure, save
from refppo.runs.curves import DIAGNOSTICS, curve_points
from refppo.runs.log import LOG, read_log

PANELS = ("return", "evaluated_return", "episode_length", *DIAGNOSTICS)


def draw(folders: Sequence[Path]) -> Any:
    """A matplotlib figure with a panel for each measure, and in each a line for each run."""
    figure = new_figure(figsize=(12, 9), layout="constrained")
    panels = figure.subplots(3, 3, sharex=True).flat
    logs = [_points(folder) for folder in folders]
    for name, panel in zip(PANELS, panels):
        panel.set(title=name.replace("_", " "), xlabel="steps")
        for run, log in enumerate(logs):
            steps = [step for step in log if name in log[step]]
            panel.plot(steps, [log[step][name] for step in steps], marker=".", linestyle=line_style(run))
    # Below the figure, so that no number of runs takes room from the panels.
    figure.legend([label(str(folder)) for folder in folders], loc="upper center", bbox_to_anchor=(0.5, 0))
    return figure


def _points(folder: Path) -> dict[int, dict[str, float]]:
    try:
        return {row["steps"]: curve_points(row) for row in read_log(folder)}
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder / LOG} has a row that is not as refppo wrote it: {error!r}") from None


def plot(folders: Sequence[Path], path: Path) -> None:
    check_path(path, "a plot")
    save(draw(folders), path)
