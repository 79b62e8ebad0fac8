"""Finds the fewest known variants that reproduce someone's answers on every case."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from refppo.oracle.formula import Array, Case, Explanation, Form, Formula, Variant
from refppo.oracle.report import Counterexample, Difference, Finding, Report

MOST_VARIANTS = 3  # in the search that tries every combination
MOST_STEPS, BEAM = 4, 4  # in the one that goes on from there
MOST_DIGITS = 6  # of a fitted number
UNEXPLAINED = "The numbers differ from the definition, and no known fault or convention reproduces them."
NOT_FINITE = "The result holds a NaN or an infinity."


@dataclass
class Trial:
    """One case and what the code under test made of it: its outputs by name, or the error that it raised."""

    formula: Formula
    case: Case
    answer: dict[str, Array]
    tolerance: float = 0
    error: str | None = None

    @property
    def disputed(self) -> bool:
        return bool(self.formula.compute("disputed", self.case))

    @cached_property
    def judged(self) -> Any:
        return self.formula.compute("judged", self.case)

    @property
    def finite(self) -> bool:
        return all(np.isfinite(yours).all(where=self.judged) for yours in self.answer.values())

    def differences(self, *explanations: Explanation) -> Iterator[Difference]:
        """In each output, the first number that no explanation gives. The first says what is right."""
        for output, yours in self.answer.items():
            expected = {each: self.formula.compute(output, self.case, each) for each in explanations}
            wrong = self.judged
            for numbers in expected.values():
                wrong = wrong & ~_same(yours, numbers, self.tolerance)
            if wrong.any():
                index = np.unravel_index(wrong.argmax(), wrong.shape)
                place = dict(zip(self.formula.axes, map(int, index)))
                right = np.broadcast_to(expected[explanations[0]], yours.shape)
                yield Difference(output, place, float(yours[index]), float(right[index]))

    def refutes(self, *explanations: Explanation) -> bool:
        return any(self.differences(*explanations))

    def errors(self, explanation: Explanation) -> Array:
        """For each judged number, the explanation's minus the answer's, or 0 if the two count as the same."""
        errors = []
        for output, yours in self.answer.items():
            expected = self.formula.compute(output, self.case, explanation)
            wrong = self.judged & ~_same(yours, expected, self.tolerance)
            errors.append(np.subtract(expected, yours, out=np.zeros(wrong.shape), where=wrong).ravel())
        return np.concatenate(errors)


# Picks, from the trials that refute all of some explanations, the one to show.
Witness: TypeAlias = Callable[[Sequence[Trial], Sequence[Explanation]], Counterexample]


def _same(yours: Array, expected: Array, tolerance: float) -> Array:
    with np.errstate(invalid="ignore"):
        close: Array = np.abs(yours - expected) <= tolerance
    return close | ~(np.isfinite(yours) | np.isfinite(expected))


def count_faults(explanation: Explanation) -> int:
    return sum(form.variant.kind == "fault" for form in explanation)


def explain(trials: Sequence[Trial], most: int = MOST_VARIANTS) -> list[Explanation]:
    """All the shortest explanations that no trial refutes, the most charitable first, then the plainest."""
    formula = trials[0].formula
    forms = formula.forms(trials[0].case)
    queue = list(trials)

    def survives(explanation: Explanation) -> bool:
        for position, trial in enumerate(queue):
            if trial.refutes(explanation):
                queue.insert(0, queue.pop(position))  # it will probably refute the next one too
                return False
        return True

    def rank(explanation: Explanation) -> tuple[int, int]:
        # A variant with many forms has many chances to fit by accident.
        variants = {form.variant for form in explanation}
        chances = [form for form in forms if form.variant in variants]
        return count_faults(explanation), len(chances)

    for size in range(most + 1):
        found = [
            explanation
            for explanation in combinations(forms, size)
            if 2 * size + count_faults(explanation) <= formula.reach
            and len({form.variant for form in explanation}) == size
            and survives(explanation)
        ]
        if found:
            return sorted(found, key=rank)
    return sorted(_explain_by_steps(trials), key=rank) if most == MOST_VARIANTS else []


def _explain_by_steps(trials: Sequence[Trial]) -> list[Explanation]:
    """A beam search, for what is too long or has too unusual a number for every combination to be tried."""
    beam: list[Explanation] = [()]
    for _ in range(MOST_STEPS):
        grown = dict.fromkeys(wider for explanation in beam for wider in _extensions(trials, explanation))
        misfits = {explanation: _misfit(trials, explanation) for explanation in grown}
        if found := [each for each, (wrong, _) in misfits.items() if not wrong]:
            return [explanation for explanation in found if _is_confirmed(trials, explanation)]
        beam = sorted(misfits, key=misfits.__getitem__)[:BEAM]
    return []


def _misfit(trials: Sequence[Trial], explanation: Explanation) -> tuple[int, float]:
    """How many numbers the explanation gets wrong, and by how much in all."""
    errors = np.concatenate([trial.errors(explanation) for trial in trials])
    return int(np.count_nonzero(errors)), float(np.abs(errors).sum(where=np.isfinite(errors)))


def _worst(trials: Sequence[Trial], explanation: Explanation) -> Trial:
    return max(trials, key=lambda trial: _misfit([trial], explanation))


def _extensions(trials: Sequence[Trial], explanation: Explanation) -> list[Explanation]:
    """The explanation with each of the variants that do most for its worst trial, in their best forms."""
    trial = _worst(trials, explanation)
    wider = trial.formula.widened(trial.case, explanation)
    best: dict[Variant, Explanation] = {}
    for form in sorted(wider, key=lambda form: _misfit([trial], wider[form])):
        best.setdefault(form.variant, wider[form])
    return [_fitted(trials, each) for each in [*best.values()][:BEAM]]


def _fitted(trials: Sequence[Trial], explanation: Explanation) -> Explanation:
    """The explanation with one free number set to the roundest value that fits every trial, if any does."""
    for form in explanation:
        if form.variant.free:
            value = _solve(_worst(trials, explanation), explanation, form)
            for digits in range(MOST_DIGITS):
                rounded = _with_value(explanation, form, float(f"{value:.{digits}e}"))
                if not any(trial.refutes(rounded) for trial in trials):
                    return rounded
    return explanation


def _solve(trial: Trial, explanation: Explanation, form: Form) -> float:
    """Bisection, on the assumption that each output moves one way as the free number grows."""

    def errors(value: float) -> Array:
        return trial.errors(_with_value(explanation, form, value))

    low, high = min(form.variant.usual), max(form.variant.usual)
    with np.errstate(all="ignore"):
        direction = errors(high) - errors(low)
        while True:
            middle = math.sqrt(low * high)
            excess = direction @ errors(middle)
            if excess == 0 or math.isclose(low, high, rel_tol=10**-MOST_DIGITS):
                return middle
            low, high = (low, middle) if excess > 0 else (middle, high)


def _with_value(explanation: Explanation, form: Form, value: float) -> Explanation:
    return tuple(each._replace(value=value) if each == form else each for each in explanation)


def _without(explanation: Explanation, form: Form) -> Explanation:
    return tuple(each for each in explanation if each != form)


def _is_confirmed(trials: Sequence[Trial], explanation: Explanation) -> bool:
    """Whether each variant accounts for several numbers. So wide a search can match any single one."""
    return all(_misfit(trials, _without(explanation, form))[0] > 1 for form in explanation)


def unshown(trials: Sequence[Trial], explanation: Explanation) -> list[str]:
    """The faults that would have changed none of these numbers, had the code had them too."""
    wider = trials[0].formula.widened(trials[0].case, explanation)
    shown = {form.variant.name for form in wider if any(trial.refutes(wider[form]) for trial in trials)}
    faults = dict.fromkeys(form.variant.name for form in wider if form.variant.kind == "fault")
    return [name for name in faults if name not in shown]


def describe(trials: Sequence[Trial], explanations: Sequence[Explanation], witness: Witness) -> Report:
    """The findings for the first explanation, or for there being none."""
    if not explanations:
        example = witness(trials, [_nearest_conventions(trials)])
        return Report([Finding("unexplained", "unexplained", UNEXPLAINED, example)])
    best = explanations[0]
    findings = []
    for form in best:
        rest = _without(best, form)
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
