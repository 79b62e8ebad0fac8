"""From the outcomes of a study to its figures. A run that did not finish is listed, and enters none."""

import math
from statistics import fmean
from traceback import format_exception
from typing import Any, TypeAlias

from refppo.runs.studies import measures
from refppo.runs.studies.plan import Study
from refppo.runs.studies.running import Outcome, file_name
from refppo.runs.studies.trial import Result, TimedOutError, Trial

Figures: TypeAlias = dict[str, Any]
Summary: TypeAlias = dict[str, dict[str, Figures]]  # by environment, then by variant
CURVE_POINTS = 50


def summarize(study: Study, outcomes: dict[str, Outcome]) -> Summary:
    """The first variant is the baseline."""
    summary: Summary = {}
    for environment, variants in study.items():
        summary[environment] = {name: _variant(trials, outcomes) for name, trials in variants.items()}
        baseline, *others = summary[environment].values()
        for figures in others:
            figures["beats_baseline"] = measures.chance_of_beating(figures["scores"], baseline["scores"])
        first_with: dict[tuple[str, ...], str] = {}
        for name, trials in variants.items():
            if (twin := first_with.setdefault(tuple(map(file_name, trials)), name)) != name:
                summary[environment][name]["cautions"].append(
                    f"the same settings as {twin}, so the same runs"
                )
    return summary


def _variant(trials: list[Trial], outcomes: dict[str, Outcome]) -> Figures:
    mine = [outcomes[file_name(trial)] for trial in trials]
    results = [outcome for outcome in mine if isinstance(outcome, Result)]
    runs = list(map(_run, trials, mine))
    finished = [run for run in runs if run["status"] == "finished"]
    scores, steps = [result.score for result in results], sum(result.steps for result in results)
    return {
        "scores": scores,
        "mean": fmean(scores) if scores else None,
        **measures.interquartile_mean(scores),
        "beats_baseline": None,
        "target_return": trials[0].settings.target_return,
        "reached_target": sum(run["steps_to_target"] is not None for run in finished),
        "steps_to_target": measures.median_cost([run["steps_to_target"] for run in finished]),
        "episodes_to_target": measures.median_cost([run["episodes_to_target"] for run in finished]),
        "seconds_per_step": sum(result.seconds for result in results) / steps if steps else None,
        "curve": curve(results, trials[0].settings.window) if steps else [],
        "cautions": _cautions(results, trials[0].settings.total_steps),
        "runs": runs,
    }


def _cautions(results: list[Result], budget: int) -> list[str]:
    """What would make a comparison unfair, and no figure shows."""
    counts = sorted({result.steps for result in results} - {budget})
    cautions = [f"runs took {', '.join(map(str, counts))} steps, not {budget}"] if counts else []
    if cut_off := sum(result.cut_off for result in results):
        cautions.append(f"{cut_off} test episodes were cut off before they had ended")
    return cautions


def _run(trial: Trial, outcome: Outcome) -> Figures:
    settings = trial.settings
    run: Figures = {"seed": settings.seed, "drawn": trial.drawn}
    if not isinstance(outcome, Result):
        return run | {
            "status": "timed out" if isinstance(outcome, TimedOutError) else "failed",
            "error": f"{type(outcome).__name__}: {outcome}",
            "traceback": format_exception(outcome),
        }
    target = math.inf if settings.target_return is None else settings.target_return
    steps, episodes = measures.cost_of_target(outcome.episodes, target, settings.window)
    return run | {
        "status": "finished",
        "file": outcome.file or file_name(trial),
        "score": outcome.score,
        "cut_off": outcome.cut_off,
        "training_return": measures.recent_return(outcome.episodes, outcome.steps, settings.window),
        "steps": outcome.steps,
        "steps_to_target": steps,
        "episodes_to_target": episodes,
    }


def curve(results: list[Result], window: int) -> list[Figures]:
    """It has points only where every run has one: from the last first episode to the shortest run's end."""
    last, points = min(result.steps for result in results), []
    for step in sorted({last * (point + 1) // CURVE_POINTS for point in range(CURVE_POINTS)}):
        recent = [measures.recent_return(result.episodes, step, window) for result in results]
        known = [value for value in recent if value is not None]
        if len(known) == len(results):
            points.append({"steps": step, **measures.interquartile_mean(known)})
    return points
