"""From the outcomes of a study to its figures. A run that did not finish ranks below all that did."""

import math
from statistics import fmean
from typing import Any, TypeAlias

from refppo.runs.studies import measures
from refppo.runs.studies.plan import Study
from refppo.runs.studies.running import Outcome, key
from refppo.runs.studies.trial import Failure, Result, Trial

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
            figures["beats_baseline"] = measures.chance_of_beating(_ranked(figures), _ranked(baseline))
        first_with: dict[tuple[str, ...], str] = {}
        for name, trials in variants.items():
            if (twin := first_with.setdefault(tuple(map(key, trials)), name)) != name:
                summary[environment][name]["cautions"].append(
                    f"the same settings as {twin}, so the same runs"
                )
    return summary


def _ranked(figures: Figures) -> list[float]:
    return [run.get("score", measures.FAILED) for run in figures["runs"]]


def _variant(trials: list[Trial], outcomes: dict[str, Outcome]) -> Figures:
    mine = [outcomes[key(trial)] for trial in trials]
    results = [outcome for outcome in mine if isinstance(outcome, Result)]
    runs = list(map(_run, trials, mine))
    failures = [measures.FAILED] * (len(runs) - len(results))
    scores, steps = [result.score for result in results], sum(result.steps for result in results)
    is_shared = len({result.test_seed for result in results}) < len(results)
    figures: Figures = {
        "scores": scores,
        "mean": None if failures else fmean(scores),
        **measures.interquartile_mean(scores + failures),
        "beats_baseline": None,
        "target_return": trials[0].settings.target_return,
        "reached_target": sum(run.get("steps_to_target") is not None for run in runs)
        if steps or failures
        else None,
        "steps_to_target": measures.median_cost([run.get("steps_to_target") for run in runs]),
        "episodes_to_target": measures.median_cost([run.get("episodes_to_target") for run in runs]),
        "seconds_per_step": sum(result.seconds for result in results) / steps if steps else None,
        "curve": curve(results, failures, trials[0].settings.window) if steps else [],
        "cautions": _cautions(results, trials[0].settings.total_steps),
        "runs": runs,
    }
    if is_shared and figures["interval"]:
        figures["interval"] = None
        figures["cautions"].append(
            "earlier runs shared their test episodes; for an interval, use a new folder"
        )
    return figures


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
    if isinstance(outcome, Failure):
        return run | {"status": outcome.status, "error": outcome.error, "traceback": outcome.traceback}
    target = math.inf if settings.target_return is None else settings.target_return
    steps, episodes = measures.cost_of_target(outcome.episodes, target, settings.window)
    return run | {
        "status": "finished",
        "file": outcome.file,
        "score": outcome.score,
        "cut_off": outcome.cut_off,
        "training_return": measures.recent_return(outcome.episodes, outcome.steps, settings.window),
        "steps": outcome.steps,
        "steps_to_target": steps,
        "episodes_to_target": episodes,
    }


def curve(results: list[Result], failures: list[float], window: int) -> list[Figures]:
    """It has points only where each result has one: from the last first episode to the shortest run's end."""
    last, points = min(result.steps for result in results), []
    for step in sorted({last * (point + 1) // CURVE_POINTS for point in range(CURVE_POINTS)}):
        recent = [measures.recent_return(result.episodes, step, window) for result in results]
        known = [value for value in recent if value is not None]
        if len(known) == len(results):
            points.append({"steps": step, **measures.interquartile_mean(known + failures)})
    return [point for point in points if point["iqm"] is not None]
