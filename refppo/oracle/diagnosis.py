"""Finds the fewest known variants that reproduce someone's answers on every case."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from refppo.oracle.formula import Array, Case, Explanation, Formula
from refppo.oracle.report import Counterexample, Difference, Finding, Report

MOST_VARIANTS = 3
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
    return []


def describe(trials: Sequence[Trial], explanations: Sequence[Explanation], witness: Witness) -> Report:
    """The findings for the first explanation, or for there being none."""
    if not explanations:
        example = witness(trials, [_nearest_conventions(trials)])
        return Report([Finding("unexplained", "unexplained", UNEXPLAINED, example)])
    best = explanations[0]
    findings = []
    for form in best:
        rest = tuple(other for other in best if other != form)
        right = tuple(other for other in rest if other.variant.kind == "convention")
        # Show a number that this variant is to blame for, unless all it does is undo another.
        against = [right, rest] if any(trial.refutes(right, rest) for trial in trials) else [right]
        variant = form.variant
        findings.append(Finding(variant.kind, variant.name, variant.message, witness(trials, against)))
    first, *rivals = dict.fromkeys(_names(explanation) for explanation in explanations)
    return Report(
        findings,
        not_checked=[f"Whether it is {first} or {rival}: both give these numbers." for rival in rivals],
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
