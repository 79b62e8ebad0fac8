"""The command that runs a study, and its table."""

import sys
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from refppo import pictures
from refppo.errors import InputError

HEADINGS = "variant|finished|IQM|95% interval|beats baseline|reached target|steps|episodes|ms/step"


def study(
    file: Path,
    *,
    out: Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    json: bool = False,
) -> int:
    """Run each variant in FILE on each environment with each seed, and compare them.

    --out        the study's folder; by default runs/NAME, after the file. Runs that it holds are not repeated
    --workers    how many processes; by default one for each core
    --scheduler  the address of a Dask scheduler, whose workers then do the runs
    --json       print the summary as JSON

    The exit status is 1 if a run failed or timed out.
    """
    from refppo.extras import require
    from refppo.runs.studies import executors, plan, plots, running
    from refppo.runs.studies.summary import summarize

    if scheduler and workers is not None:
        raise InputError("--workers starts processes here, and --scheduler uses a cluster's; choose one")
    trials, folder = plan.read_study(file), out or Path("runs", file.stem)
    for module in ("scipy.stats", "matplotlib.figure"):  # so that a missing one shows before the runs
        require(module, "matplotlib scipy")
    figure = pictures.new_figure()
    with executors.cluster(scheduler) if scheduler else executors.local(workers) as executor:
        outcomes = running.run_missing(trials, folder / "results", executor, _show_progress)
    summary = summarize(trials, outcomes)
    running.write_json(folder / "summary.json", {"environments": summary})
    plots.draw(summary, figure)
    pictures.save(figure, folder / "curves.png")
    if json:
        print((folder / "summary.json").read_text())
    else:
        for environment, variants in summary.items():
            print_table(environment, variants)
        print(f"Every run and the curves are in {folder}")
    return int(any(isinstance(outcome, BaseException) for outcome in outcomes.values()))


def _show_progress(done: int, total: int) -> None:
    print(f"{done} of {total} runs", file=sys.stderr)


def print_table(environment: str, variants: dict[str, dict[str, Any]]) -> None:
    table = Table(*HEADINGS.split("|"), box=None)
    for name, figures in variants.items():
        table.add_row(*map(Text, [name, *_cells(figures)]))
    print(environment)
    Console(width=sys.maxsize).print(table)  # a narrow terminal must not cut digits off
    for name, figures in variants.items():
        for caution in figures["cautions"]:
            print(f"{name}: {caution}")
        for run in figures["runs"]:
            if "error" in run:
                print(f"{name}, seed {run['seed']}, {run['status']}:", *run["error"].splitlines())
    print()


def _cells(figures: dict[str, Any]) -> list[str]:
    finished, interval, seconds = len(figures["scores"]), figures["interval"], figures["seconds_per_step"]
    return [
        f"{finished}/{len(figures['runs'])}",
        _number(figures["iqm"], 2),
        f"{interval[0]:.2f} to {interval[1]:.2f}" if interval else "-",
        _number(figures["beats_baseline"], 2),
        "-" if figures["target_return"] is None else f"{figures['reached_target']}/{finished}",
        _number(figures["steps_to_target"], 0),
        _number(figures["episodes_to_target"], 0),
        _number(seconds and 1000 * seconds, 3),
    ]


def _number(value: float | None, decimals: int) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"
