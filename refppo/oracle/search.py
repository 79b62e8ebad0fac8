"""Finds the fewest known variants that reproduce someone's answers in every trial."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, combinations, islice
from typing import Any

import numpy as np

from refppo.oracle.formula import Explanation, Form, Variant
from refppo.oracle.trial import Trial, errors_in

MOST_VARIANTS = 3  # in the search that tries every combination
MOST_STEPS, BEAM = 4, 4  # in the one that goes on from there
MOST_DIGITS = 6  # of a fitted number


def count_faults(explanation: Explanation) -> int:
    return sum(form.variant.kind == "fault" for form in explanation)


def survivor_test(trials: Sequence[Trial]) -> Callable[[Explanation], bool]:
    """Tells whether no trial refutes an explanation."""
    queue = list(trials)

    def survives(explanation: Explanation) -> bool:
        for position, trial in enumerate(queue):
            if trial.refutes(explanation):
                queue.insert(0, queue.pop(position))  # it will probably refute the next one too
                return False
        return True

    return survives


def ranked(explanations: Iterable[Explanation], forms: Sequence[Form]) -> list[Explanation]:
    """Those with the fewest faults come first, and among them those with the fewest forms."""

    def rank(explanation: Explanation) -> tuple[int, int]:
        # A variant with many forms has many chances to fit by accident.
        variants = {form.variant for form in explanation}
        chances = [form for form in forms if form.variant in variants]
        return count_faults(explanation), len(chances)

    return sorted(explanations, key=rank)


def explain(trials: Sequence[Trial], most: int = MOST_VARIANTS) -> list[Explanation]:
    """All the shortest explanations that no trial refutes, ranked."""
    formula = trials[0].formula
    forms, survives = formula.forms(trials[0].case), survivor_test(trials)
    for size in range(most + 1):
        found = [
            explanation
            for explanation in combinations(forms, size)
            if 2 * size + count_faults(explanation) <= formula.reach
            and len({form.variant.name for form in explanation}) == size
            and survives(explanation)
        ]
        if found:
            return ranked(found, forms)
    return ranked(_explain_by_steps(trials), forms) if most == MOST_VARIANTS else []


def _explain_by_steps(trials: Sequence[Trial]) -> list[Explanation]:
    """A beam search, for what is too long or has too unusual a number for every combination to be tried."""
    for beam in islice(_beams(trials), MOST_STEPS):
        if found := [each for explanation in beam if (each := _fitted(trials, explanation))]:
            return [explanation for explanation in found if _is_confirmed(trials, explanation)]
    return []


def _beams(trials: Sequence[Trial]) -> Iterator[list[Explanation]]:
    """Every variant by itself, and then the nearest explanations of each greater length."""
    beam = _extensions(trials, ())
    while True:
        yield beam
        grown = dict.fromkeys(wider for each in beam[:BEAM] for wider in _extensions(trials, each)[:BEAM])
        beam = sorted(grown, key=partial(_misfit, trials))[:BEAM]


def _misfit(trials: Sequence[Trial], explanation: Explanation) -> tuple[int, float]:
    """How many numbers the explanation gets wrong, and by how much in all."""
    errors = errors_in(trials, explanation)
    return int(np.count_nonzero(errors)), float(np.nansum(np.abs(errors)))


def _worst(trials: Sequence[Trial], explanation: Explanation) -> Trial:
    return max(trials, key=lambda trial: _misfit([trial], explanation))


def _extensions(trials: Sequence[Trial], explanation: Explanation) -> list[Explanation]:
    """The explanation with each other variant in its best form, by how much that does for its worst trial."""
    trial = _worst(trials, explanation)
    wider = trial.formula.widened(trial.case, explanation)
    best: dict[Variant, Explanation] = {}
    for form in sorted(wider, key=lambda form: _misfit([trial], wider[form])):
        best.setdefault(form.variant, wider[form])
    return [*best.values()]


def _fitted(trials: Sequence[Trial], explanation: Explanation) -> Explanation | None:
    """The explanation if it fits every trial, as it is or with one free number at the roundest value."""
    free = [form for form in explanation if form.value]
    candidates = chain([explanation], chain.from_iterable(refits(trials, explanation, form) for form in free))
    return next((each for each in candidates if _fits(trials, each)), None)


def refits(trials: Sequence[Trial], explanation: Explanation, form: Form) -> Iterator[Explanation]:
    """The explanation with this form's free number fitted to the trials, to more and more digits."""
    value = _fit(trials, explanation, form)
    for digits in range(MOST_DIGITS):
        yield _with_value(explanation, form, float(f"{value:.{digits}e}"))


def _fits(trials: Sequence[Trial], explanation: Explanation) -> bool:
    return not any(trial.refutes(explanation) for trial in trials)


def _fit(trials: Sequence[Trial], explanation: Explanation, form: Form) -> float:
    """One trial may only bound the number, so trials are added until all fit, or those at hand cannot."""
    at, value = partial(_with_value, explanation, form), form.value
    telling: list[Trial] = []
    while _fits(telling, at(value)) and not _fits(trials, at(value)):
        telling.append(_worst(trials, at(value)))
        value = _solve(telling, at, min(form.variant.usual), max(form.variant.usual))
    return float(value)


def _solve(trials: Sequence[Trial], at: Callable[[float], Explanation], low: float, high: float) -> float:
    """The middle of the values that fit, if each output moves one way as the free number grows."""
    with np.errstate(all="ignore"):
        direction = errors_in(trials, at(high)) - errors_in(trials, at(low))
        first = _bisect(lambda value: direction @ errors_in(trials, at(value)) >= 0, low, high)
        last = _bisect(lambda value: direction @ errors_in(trials, at(value)) > 0, low, high)
    return (first + last) / 2


def _bisect(is_past: Callable[[float], Any], low: float, high: float) -> float:
    """Where a test turns true, on a logarithmic scale."""
    while not math.isclose(low, high):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if is_past(middle) else (middle, high)
    return high


def _with_value(explanation: Explanation, form: Form, value: float) -> Explanation:
    return tuple(each._replace(value=value) if each == form else each for each in explanation)


def without(explanation: Explanation, form: Form) -> Explanation:
    return tuple(each for each in explanation if each != form)


def _is_confirmed(trials: Sequence[Trial], explanation: Explanation) -> bool:
    """Whether each variant accounts for several numbers. So wide a search can match any single one."""
    return all(_misfit(trials, without(explanation, form))[0] > 1 for form in explanation)
