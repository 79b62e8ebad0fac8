"""The command that runs a study, and its table."""

from pathlib import Path
from typing import Annotated, Any

from refppo import pictures
from refppo.cli.parser import Result
from refppo.cli.tables import table
from refppo.errors import InputError
from refppo.intervals import FEWEST_FOR_IQM

HEADINGS = [
    "variant",
    "finished",
    "IQM",
    "95% interval",
    "range",
    "beats baseline",
    "reached target",
    "steps",
    "episodes",
    "ms/step",
]


def study(
    file: Annotated[Path, "The study: a YAML, TOML or JSON file."],
    *,
    out: Annotated[Path | None, "The study's folder; by default runs/NAME, after the file."] = None,
    workers: Annotated[int | None, "The number of parallel runs; by default one for each usable CPU."] = None,
    scheduler: Annotated[str | None, "The address of a Dask scheduler, whose workers do the runs."] = None,
    json: Annotated[bool, "Print the summary as JSON."] = False,
) -> Result:
    """Compare variants over many environments and seeds.

    Results in the folder are reused if their settings, your code and the main libraries are unchanged.
    The exit status is 1 if a run failed or timed out.
    """
    from refppo.extras import require
    from refppo.runs.studies import executors, plan, plots, running
    from refppo.runs.studies.summary import summarize
    from refppo.runs.studies.trial import Failure

    if scheduler and workers is not None:
        raise InputError("--workers starts processes here, and --scheduler uses a cluster's; choose one")
    trials, folder = plan.read_study(file), out or Path("runs", file.stem)
    running.check_folder(folder)
    for module in ("scipy.stats", "matplotlib.figure"):  # so that a missing one shows before the runs
        require(module, "joblib matplotlib scipy")
    figure = pictures.new_figure()
    with executors.cluster(scheduler) if scheduler else executors.local(workers) as submit:
        outcomes = running.run_missing(trials, folder / "results", submit, _show_progress)
    summary = summarize(trials, outcomes)
    running.write_json(folder / running.SUMMARY, {"environments": summary})
    plots.draw(summary, figure)
    pictures.save(figure, folder / running.CURVES)
    status = int(any(isinstance(outcome, Failure) for outcome in outcomes.values()))
    if json:
        return Result((folder / running.SUMMARY).read_bytes().decode(), status)
    tables = [describe(environment, variants) for environment, variants in summary.items()]
    return Result("\n\n".join([*tables, f"Every run and the curves are in {folder}"]), status)


def _show_progress(done: int, total: int) -> None:
    print(f"{done} of {total} runs")


def describe(environment: str, variants: dict[str, dict[str, Any]]) -> str:
    rows = [[name, *_cells(figures)] for name, figures in variants.items()]
    lines = [environment, *table(HEADINGS, rows)]
    if all(len(figures["runs"]) < FEWEST_FOR_IQM for figures in variants.values()):
        lines.append(f"A 95% interval needs {FEWEST_FOR_IQM} seeds.")
    for name, figures in variants.items():
        lines += [f"{name}: {caution}" for caution in figures["cautions"]]
        for run in figures["runs"]:
            if "error" in run:
                lines.append(
                    " ".join([f"{name}, seed {run['seed']}, {run['status']}:", *run["error"].splitlines()])
                )
    return "\n".join(lines)


def _cells(figures: dict[str, Any]) -> list[str]:
    runs, seconds = len(figures["runs"]), figures["seconds_per_step"]
    return [
        f"{len(figures['scores'])}/{runs}",
        _number(figures["iqm"], 2),
        *(
            f"{ends[0]:.2f} to {ends[1]:.2f}" if ends else "-"
            for ends in (figures["interval"], figures["range"])
        ),
        _number(figures["beats_baseline"], 2),
        "-"
        if None in (figures["target_return"], figures["reached_target"])
        else f"{figures['reached_target']}/{runs}",
        _number(figures["steps_to_target"], 0),
        _number(figures["episodes_to_target"], 0),
        _number(seconds and 1000 * seconds, 3),
    ]


def _number(value: float | None, decimals: int) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"
