"""Turns the explanation of some trials into findings, each with a number that shows it."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from refppo.oracle.formula import Explanation
from refppo.oracle.report import Counterexample, Finding, Report
from refppo.oracle.search import count_faults, explain, without
from refppo.oracle.staging import advance, is_staged
from refppo.oracle.trial import Trial

UNEXPLAINED = "The numbers differ from the definition, and no known fault or convention reproduces them."
NOT_FINITE = "The result holds a NaN or an infinity."
SIMPLER_CASES = "On simpler cases the numbers are those of"
# Picks, from the trials that refute all of some explanations, the one to show.
PickExample: TypeAlias = Callable[[Sequence[Trial], Sequence[Explanation]], Counterexample]


def faults_shown(trials: Sequence[Trial], explanation: Explanation) -> set[str]:
    """The faults that would have changed these numbers, had the code had them too."""
    return {
        form.variant.name
        for form, wider in trials[0].formula.widened(trials[0].case, explanation).items()
        if form.variant.kind == "fault" and any(trial.refutes(wider) for trial in trials)
    }


def unshown(trials: Sequence[Trial], explanation: Explanation) -> list[str]:
    """The faults that these trials cannot rule out, because they would not have changed the numbers."""
    shown, forms = faults_shown(trials, explanation), trials[0].formula.widened(trials[0].case, explanation)
    faults = dict.fromkeys(form.variant.name for form in forms if form.variant.kind == "fault")
    return [name for name in faults if name not in shown]


def describe(trials: Sequence[Trial], explanations: Sequence[Explanation], pick: PickExample) -> Report:
    """The findings for the first explanation, or for there being none."""
    if not explanations:
        return _nothing_fits(trials, pick)
    best = explanations[0]
    methods = trials[0].formula.methods(trials[0].case, best)
    findings = [Finding(each.kind, each.name, each.message, Counterexample("", {}, None)) for each in methods]
    notes = [] if count_faults(best) else [*trials[0].expected("remarks", best)]
    for form in best:
        variant, rest = form.variant, without(best, form)
        if variant.kind == "setting":
            notes += [] if variant.free else [variant.message]
        elif variant.name not in [each.name for each in methods]:
            right = tuple(other for other in rest if other.variant.kind != "fault")
            # Show a number that this variant is to blame for, unless all it does is undo another.
            against = [right, rest] if any(trial.refutes(right, rest) for trial in trials) else [right]
            findings.append(Finding(variant.kind, variant.name, variant.message, pick(trials, against)))
    first, *others = dict.fromkeys(_names(trials[0], explanation) for explanation in explanations)
    return Report(
        findings,
        not_checked=[f"Whether it is {first} or {other}: both give these numbers." for other in others],
        notes=notes,
        fitted={form.variant.free: form.value for form in best if form.variant.free and form.value},
    )


def diagnose(trials: Sequence[Trial], pick: PickExample) -> Report:
    """Explain as many of the trials as can be. Those that crashed are the caller's to report."""
    if is_staged(trials):
        return _go_on([], [()], trials, pick)
    answered = [trial for trial in trials if not (trial.error or trial.stage)]
    agreed = [trial for trial in answered if not trial.disputed]
    finite = [trial for trial in agreed if trial.finite]
    # Each holds the next, so two of one length are the same, and are searched once.
    for attempt in {len(attempt): attempt for attempt in (answered, agreed, finite)}.values():
        if attempt and (explanations := explain(attempt)):
            report = _go_on(attempt, explanations, [trial for trial in trials if trial.stage], pick)
            break
    else:
        report = _nothing_fits(attempt, pick) if attempt else Report()
    if len(attempt) < len(agreed):
        report += _not_finite(pick([trial for trial in agreed if not trial.finite], [()]))
    if {id(trial) for trial in trials if trial.disputed} - set(map(id, attempt)):
        report += Report(not_checked=["Edge cases on which libraries disagree: no known convention fits."])
    return report


def _go_on(
    passed: Sequence[Trial], explanations: Sequence[Explanation], later: Sequence[Trial], pick: PickExample
) -> Report:
    """The findings, once the explanations of some trials have been taken through the later stages."""
    passed, explanations, stuck = advance(passed, explanations, later)
    report = Report()
    # Until the random cases are passed, too few numbers stand behind a name.
    if passed and (not stuck or stuck[0].stage > 0):
        report = describe(passed, explanations, pick)
    elif passed:
        report = Report(notes=[f"{SIMPLER_CASES} {_names(passed[0], explanations[0])}."])
    if finite := [trial for trial in stuck if trial.finite]:
        return report + _unexplained(pick(finite, explanations[:1]))
    return report + _not_finite(pick(stuck, explanations[:1])) if stuck else report


def _nothing_fits(trials: Sequence[Trial], pick: PickExample) -> Report:
    return _unexplained(pick(trials, [_nearest_conventions(trials)]))


def _unexplained(example: Counterexample) -> Report:
    return Report([Finding("unexplained", "unexplained", UNEXPLAINED, example)])


def _not_finite(example: Counterexample) -> Report:
    return Report([Finding("crashed", "not-finite", NOT_FINITE, example)])


def _names(trial: Trial, explanation: Explanation) -> str:
    variants = [*trial.formula.methods(trial.case, explanation), *(form.variant for form in explanation)]
    names = dict.fromkeys(each.name for each in variants if each.kind != "setting")
    return " with ".join(names) or "the definition"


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
