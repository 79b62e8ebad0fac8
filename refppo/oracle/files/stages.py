"""Compares one stored array with its formula, tile by tile, so that memory stays small."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from refppo.oracle.diagnosis import NOT_FINITE, describe, faults_shown
from refppo.oracle.files.precision import largest, tolerances
from refppo.oracle.formula import Case, Explanation, Formula
from refppo.oracle.report import Counterexample, Difference, Finding, Report, plain
from refppo.oracle.search import MOST_VARIANTS, count_faults, explain
from refppo.oracle.trial import Trial

TILE = 2**14
SLICE = 2**10
TILES_SAMPLED = 8
STEPS_SHOWN = 3
WIDEST_TOLERANCE = 1 / 4  # as a share of the largest output, for a stage to pass
# A run with only one kind of ending cannot tell this from the commoner bugs that it is made of.
FAR_FETCHED = "flags-swapped"
UNTELLING = "no known fault would have changed these numbers, so save some from later in training"


def unchecked(name: str, reason: str) -> Report:
    return Report(inconclusive=[f"{name}: {reason}."])


@dataclass
class Stage:
    """The file's array `name`, cut into `trials`, and the `explanations` that fit it, the best first."""

    name: str
    trials: list[Trial]
    telling: list[Trial]  # a few of them, which are enough to refute every shorter explanation
    explanations: list[Explanation]
    gaps: list[str]

    def report(self) -> Report:
        """What was found. A stage that could not have failed is not called checked."""
        if self.explanations or all(trial.finite for trial in self.trials):
            report = describe(self.telling, self.explanations, lambda _, against: self.first_wrong(against))
        else:
            report = Report([Finding("crashed", "not-finite", NOT_FINITE, self.first_wrong([()]))])
        if not report.findings and not faults_shown(self.telling, self.explanations[0]):
            return unchecked(self.name, UNTELLING)
        tolerance = self.trials[0].tolerance
        size = largest(np.where(trial.judged, trial.case["answer"], 0) for trial in self.trials)
        # Zeros that match with no allowance for rounding are simply right.
        if report.ok and tolerance > WIDEST_TOLERANCE * size and (size or self.gaps):
            reason = f"rounding could hide errors of {tolerance:.2g} in numbers of at most {size:.2g}"
            return unchecked(self.name, f"{reason}, so save more digits")
        return report + Report(checked=[self.name], not_checked=self.gaps)

    def first_wrong(self, against: Sequence[Explanation]) -> Counterexample:
        wrong = [(trial, each) for trial in self.trials for each in trial.differences(*against)]
        trial, difference = min(wrong, key=lambda found: [*_in_whole(*found).values()])
        return self.example(trial, replace(difference, output=self.name))

    def example(self, trial: Trial, difference: Difference) -> Counterexample:
        """A wrong number in a tile, with the inputs of the next few steps of its environment or response."""
        place = difference.place
        window = [slice(at, None) if axis in ("step", "token") else at for axis, at in place.items()]
        title, shown = ("That sample", None) if "sample" in place else ("From there on", STEPS_SHOWN)
        inputs = {
            name: plain(value[*window].flat[:shown] if np.ndim(value) else value)
            for name in trial.formula.needs
            for value in [trial.case[name]]
        }
        located = replace(difference, place=_in_whole(trial, difference))
        return Counterexample(title, inputs, located)


def _in_whole(trial: Trial, difference: Difference) -> dict[str, int]:
    return {axis: trial.case.get("origin", {}).get(axis, 0) + at for axis, at in difference.place.items()}


def examine(
    name: str,
    formula: Formula,
    case: Case,
    gain: float,
    cut: Callable[[Case], list[Case]],
    slack: float = 0,
    cancelling: Sequence[str] = (),
) -> Stage:
    """Explain `case["answer"]`, which claims to be the formula's first output.

    gain: how much the formula can magnify an error in its inputs.
    cut: `whole`, `tiles` or `slices`.
    slack: an error that is allowed on top of that.
    cancelling: the inputs whose errors do not build up.
    """
    # Settings that were fitted to an array carry its rounding into the formula.
    names = [need for need in (*formula.needs, "fitted_to") if need in case and np.ndim(case[need])]
    # Flags are exact. Counted as numbers of size 1, they would hide errors among much smaller ones.
    inputs = [case[need] for need in names if need not in cancelling and case[need].dtype != bool]
    others = [case[need] for need in cancelling]
    cases = cut(case)
    *exact, loose = [
        [Trial(formula, each, {formula.outputs[0]: each["answer"]}, tolerance + slack) for each in cases]
        for tolerance in tolerances(case["answer"], inputs, gain, formula.tolerance, others)
    ]
    gaps = []
    for trials in exact:  # short numbers may have been rounded, or may be exact
        telling, explanations = _search(trials, sampled(trials), 1)
        # Rounding can land a lone number on exactly what some fault gives, such as 0.
        excused = not case["answer"].ndim and not all(map(count_faults, explain(loose)))
        if explanations and not (excused and count_faults(explanations[0])):
            return Stage(name, trials, telling, explanations, [])
        gaps.append(f"Errors below {loose[0].tolerance:.2g} in {name}: the numbers look rounded.")
    return Stage(name, loose, *_search(loose, sampled(loose), MOST_VARIANTS), gaps)


def _search(trials: list[Trial], telling: list[Trial], most: int) -> tuple[list[Trial], list[Explanation]]:
    """Explain a few tiles, and then test only the best explanation on them all."""
    finite = all(trial.finite for trial in telling)  # no convention excuses a NaN in a real run
    found = [each for each in explain(telling, most) if finite or count_faults(each)]
    explanations = sorted(found, key=_unlikeliness)
    refuting = filter(lambda trial: trial.refutes(explanations[0]), trials)
    if explanations and (missed := next(refuting, None)):
        return _search(trials, [*telling, missed], most)
    return telling, explanations


def _unlikeliness(explanation: Explanation) -> tuple[int, bool, list[int]]:
    """A variant's first form is the one that it is usually met in."""
    far_fetched = FAR_FETCHED in [form.variant.name for form in explanation]
    return count_faults(explanation), far_fetched, [form.number for form in explanation]


def whole(case: Case) -> list[Case]:
    return [case]


def tiles(case: Case) -> list[Case]:
    """Views of about TILE steps each. One that is cut in time borrows a row from each neighbour."""
    steps, environments = case["answer"].shape
    height = min(steps, TILE)
    width = TILE // height
    cut = []
    for top, left in product(range(0, steps, height), range(0, environments, width)):
        window = slice(max(top - 1, 0), top + height + 1), slice(left, left + width)
        tile = {name: each[window[-each.ndim :]] if np.ndim(each) else each for name, each in case.items()}
        own = ((np.arange(*window[0].indices(steps)) - top) // height == 0)[:, None]
        origin = {"step": window[0].start, "environment": left}
        cut.append(tile | {"origin": origin, "judged": own & tile.get("mask", True), "borrowed": ~own})
    return cut


def slices(case: Case) -> list[Case]:
    """Views of SLICE samples each, for a formula whose samples do not depend on each other."""
    return [
        {name: each[top : top + SLICE] if np.ndim(each) else each for name, each in case.items()}
        | {"origin": {"sample": top}}
        for top in range(0, len(case["answer"]), SLICE)
    ]


def sampled(trials: list[Trial]) -> list[Trial]:
    """At most TILES_SAMPLED of them, evenly spread, up to the last, where a rollout is bootstrapped."""
    return trials[:: -math.ceil(len(trials) / TILES_SAMPLED)][::-1]
