"""Compares a rollout's arrays with a formula, however long it is."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.catalogue import found
from refppo.oracle.diagnosis import describe, unshown
from refppo.oracle.formula import Array, Explanation, Formula, Variant
from refppo.oracle.formulas.advantages import other_discount
from refppo.oracle.formulas.statistics import standardizings
from refppo.oracle.report import Counterexample, Report
from refppo.oracle.rollout.alignment import Grid, Rollout
from refppo.oracle.rollout.critic import ABOUT_MEMORY
from refppo.oracle.search import explain
from refppo.oracle.trial import Trial

TOLERANCE = 1e-4  # of numbers near 1 that went through a float32 network
LOOSE = 1e-3  # of a density that went through tanh and back, or statistics that began with a prior
FEWEST_STEPS = 3  # a fitted factor, a standardisation or a shift can match fewer by accident
WINDOW = np.s_[-48:, :12]  # all of environment.PLOT twice, in steps and in environments
TWO_CONVENTIONS = 4  # as a formula's reach, which also holds one fault


def within(errors: Any, tolerance: Any) -> Array:
    """False for a NaN."""
    close: Array = np.abs(errors) <= tolerance
    return close


def only(formula: Formula, *changes: Callable[..., Any]) -> list[Variant]:
    return [variant for variant in formula.variants if variant.change in changes]


def standardized(advantages: Array, judged: Array) -> Array:
    return next(standardizings(advantages, judged))


def _window(trial: Trial) -> Trial:
    """The last steps of some environments, which depend on little else."""
    case = {
        name: each[WINDOW] if isinstance(each, np.ndarray) and each.ndim else each
        for name, each in trial.case.items()
    }
    answer = {name: yours[WINDOW] for name, yours in trial.answer.items()}
    if "standardized" in answer:
        answer["standardized"] = standardized(answer["standardized"], case["judged"])
    return replace(trial, case=case, answer=answer)


def _explain_briefly(trials: Sequence[Trial]) -> list[Explanation]:
    return explain(
        [replace(each, formula=replace(each.formula, reach=TWO_CONVENTIONS)) for each in trials], 2
    )


def _without_faults(trial: Trial) -> Trial:
    conventions = [variant for variant in trial.formula.variants if variant.kind == "convention"]
    return replace(trial, formula=replace(trial.formula, variants=conventions))


def _surviving(trials: Sequence[Trial], explanations: list[Explanation]) -> list[Explanation]:
    return [each for each in explanations if not any(trial.refutes(each) for trial in trials)]


def compare(rollout: Grid, trials: dict[str, Trial], **shown: Array) -> tuple[Report, list[Explanation]]:
    """Explain all the trials at once. Each has one answer, which the user knows by the trial's name."""

    def counterexample(_: Any, against: Sequence[Explanation]) -> Counterexample:
        name, trial = next((name, trial) for name, trial in trials.items() if trial.refutes(*against))
        [(output, yours)] = trial.answer.items()
        expected = [trial.formula.compute(output, trial.case, each) for each in against]
        errors = np.where(trial.judged, np.abs(yours - expected).min(axis=0), 0)
        # An error fades as it spreads back through its episode, so the largest is where it comes from.
        worst = np.arange(errors.size).reshape(errors.shape) == errors.argmax()
        return rollout.contrast(name, worst, yours, expected[0], **shown)

    every = [*trials.values()]
    if _surviving(every, [()]):
        return Report(), [()]
    if rollout.tentative:
        explanations = _surviving(every, _explain_briefly([_without_faults(_window(each)) for each in every]))
        return Report() if explanations else found(None, rollout.example(rollout.judged)), explanations
    if rollout.judged[WINDOW].size == rollout.judged.size:
        explanations = explain(every)
    else:
        # The search takes thousands of passes, so it runs on a window, and all the rows test what it finds.
        hints = explain([*map(_window, every)])
        # To list the forms of these would take several calls of the critic for each row.
        every = [replace(trial, case=trial.case | {"ruled_out": ABOUT_MEMORY}) for trial in every]
        explanations = _surviving(every, hints) or _explain_briefly(every)
    return describe(every, explanations, counterexample), explanations


def blind_spots(trials: Sequence[Trial], explanation: Explanation) -> Report:
    """The faults that would have left the numbers of this explanation as they are."""
    exact = [
        replace(
            trial,
            answer={name: trial.formula.compute(name, trial.case, explanation) for name in trial.answer},
        )
        for trial in map(_window, trials)
    ]
    # That fault looks for the usual discounts, which may be the ones in use.
    [discount] = only(trials[0].formula, other_discount)
    names = ", ".join(name for name in unshown(exact, explanation) if name != discount.name)
    return Report(not_checked=[f"Faults that this rollout could not show: {names}."] if names else [])


def unseen_endings(rollout: Rollout) -> Report:
    """A fault in the code for a rollout's last step shows only with the ending that it is about."""
    last = [cells[judged][-1] for cells, judged in zip(rollout.cells.T, rollout.judged.T)]
    endings = {"in mid-episode": ~rollout.log.done, "on a termination": rollout.log.terminated}
    return Report(
        not_checked=[
            f"A rollout that ends {ending}: none does here, so check one of another length too."
            for ending, steps in endings.items()
            if not steps[last].any()
        ]
    )
