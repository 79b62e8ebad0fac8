"""Turns the explanation of some trials into findings, each with a number that shows it."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from refppo.oracle.formula import Explanation
from refppo.oracle.report import Counterexample, Finding, Report
from refppo.oracle.search import explain, without
from refppo.oracle.trial import Trial

UNEXPLAINED = "The numbers differ from the definition, and no known fault or convention reproduces them."
NOT_FINITE = "The result holds a NaN or an infinity."
# Picks, from the trials that refute all of some explanations, the one to show.
Witness: TypeAlias = Callable[[Sequence[Trial], Sequence[Explanation]], Counterexample]


def faults_shown(trials: Sequence[Trial], explanation: Explanation) -> set[str]:
    """The faults that would have changed these numbers, had the code had them too."""
    return {
        form.variant.name
        for form, wider in trials[0].formula.widened(trials[0].case, explanation).items()
        if form.variant.kind == "fault" and any(trial.refutes(wider) for trial in trials)
    }


def unshown(trials: Sequence[Trial], explanation: Explanation) -> list[str]:
    """The other faults that the explanation lacks."""
    shown, forms = faults_shown(trials, explanation), trials[0].formula.widened(trials[0].case, explanation)
    faults = dict.fromkeys(form.variant.name for form in forms if form.variant.kind == "fault")
    return [name for name in faults if name not in shown]


def describe(trials: Sequence[Trial], explanations: Sequence[Explanation], witness: Witness) -> Report:
    """The findings for the first explanation, or for there being none."""
    if not explanations:
        example = witness(trials, [_nearest_conventions(trials)])
        return Report([Finding("unexplained", "unexplained", UNEXPLAINED, example)])
    best = explanations[0]
    findings = []
    for form in best:
        rest = without(best, form)
        right = tuple(other for other in rest if other.variant.kind == "convention")
        # Show a number that this variant is to blame for, unless all it does is undo another.
        against = [right, rest] if any(trial.refutes(right, rest) for trial in trials) else [right]
        variant = form.variant
        findings.append(Finding(variant.kind, variant.name, variant.message, witness(trials, against)))
    first, *rivals = dict.fromkeys(_names(explanation) for explanation in explanations)
    return Report(
        findings,
        not_checked=[f"Whether it is {first} or {rival}: both give these numbers." for rival in rivals],
        fitted={form.variant.free: form.value for form in best if form.variant.free},
    )


def diagnose(trials: Sequence[Trial], witness: Witness) -> Report:
    """Explain as many of the trials as can be. Those that crashed are the caller's to report."""
    answered = [trial for trial in trials if not trial.error]
    agreed = [trial for trial in answered if not trial.disputed]
    finite = [trial for trial in agreed if trial.finite]
    # Each holds the next, so two of one length are the same, and are searched once.
    for attempt in {len(attempt): attempt for attempt in (answered, agreed, finite)}.values():
        if not attempt or (explanations := explain(attempt)):
            break
    report = describe(attempt, explanations, witness) if attempt else Report()
    if len(attempt) < len(agreed):
        example = witness([trial for trial in agreed if not trial.finite], [()])
        report += Report([Finding("crashed", "not-finite", NOT_FINITE, example)])
    if {id(trial) for trial in trials if trial.disputed} - set(map(id, attempt)):
        report += Report(not_checked=["Edge cases on which libraries disagree: no known convention fits."])
    return report


def _names(explanation: Explanation) -> str:
    return " with ".join(form.variant.name for form in explanation)


def _nearest_conventions(trials: Sequence[Trial]) -> Explanation:
    """The conventions that the code seems to follow, so that its counterexample shows something else."""

    def misses(explanation: Explanation) -> float:
        differences = [each for trial in trials for each in trial.differences(explanation)]
        return len(differences) or np.inf  # with no difference there would be no counterexample to show

    nearest: Explanation = ()
    for form in trials[0].formula.forms(trials[0].case):
        if form.variant.kind == "convention":
            nearest = min(nearest, (*nearest, form), key=misses)
    return nearest
