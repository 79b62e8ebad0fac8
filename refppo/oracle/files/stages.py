"""Holds one stored array against its formula, tile by tile, so that memory stays small."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from refppo.oracle.diagnosis import NOT_FINITE, Trial, describe, explain
from refppo.oracle.files.precision import tolerances
from refppo.oracle.formula import Array, Case, Explanation, Form, Formula
from refppo.oracle.report import Counterexample, Finding, Report, plain

TILE = 2**14
TILES_SAMPLED = 8
STEPS_SHOWN = 3


@dataclass
class Stage:
    """The file's array `name`, `stored`, claims to be the formula's `output` for `case`."""

    name: str
    formula: Formula
    output: str
    case: Case
    stored: Array
    gain: float  # how much the formula can magnify an error in its inputs
    tiled: bool

    @cached_property
    def attempts(self) -> list[list[Trial]]:
        """The tiles, once for each tolerance that is worth trying."""
        inputs = [self.case[name] for name in self.formula.needs if np.ndim(self.case.get(name))]
        whole = self.case | {"answer": self.stored, "origin": {}}
        cases = tiles(whole) if self.tiled else [whole]
        return [
            [Trial(self.formula, case, {self.output: case["answer"]}, tolerance) for case in cases]
            for tolerance in tolerances(self.stored, inputs, self.gain, self.formula.tolerance)
        ]

    def search(self) -> tuple[list[Trial], list[Explanation]]:
        """The tiles at the tolerance that suits them, and the explanations that fit."""
        *exact, loose = self.attempts
        # Short numbers may have been rounded, or may be exact.
        for trials in exact:
            if explanations := explain(trials, most=1):
                return trials, explanations
        return loose, explain(loose)

    def report(self, trials: list[Trial], explanations: list[Explanation]) -> Report:
        """What was found, and which faults these numbers were able to show."""
        if explanations or all(trial.finite for trial in trials):
            report = describe(trials, explanations, self._first_wrong)
        else:
            report = Report([Finding("crashed", "not-finite", NOT_FINITE, self._first_wrong(trials, [()]))])
        if report.ok and not faults_shown(trials, explanations[0]):
            return Report(not_checked=[f"{self.name}: no known fault would have changed these numbers."])
        if trials is not self.attempts[0]:
            gap = f"Errors below {trials[0].tolerance:.2g} in {self.name}: the numbers look rounded."
            report += Report(not_checked=[gap])
        return report + Report(checked=[self.name])

    def _first_wrong(self, trials: Sequence[Trial], against: Sequence[Explanation]) -> Counterexample:
        wrong = [
            ({axis: trial.case["origin"].get(axis, 0) + at for axis, at in each.place.items()}, trial, each)
            for trial in trials
            for each in trial.differences(*against)
        ]
        place, trial, difference = min(wrong, key=lambda found: [*found[0].values()])
        window = [
            slice(at, None) if axis in ("step", "token") else at for axis, at in difference.place.items()
        ]
        inputs = {}
        for name in self.formula.needs + self.formula.extras:
            if name in trial.case:
                value = np.asarray(trial.case[name])
                inputs[name] = plain(
                    value[*window[-value.ndim :]].flat[:STEPS_SHOWN] if value.ndim else value
                )
        return Counterexample("From there on", inputs, replace(difference, output=self.name, place=place))


def tiles(case: Case) -> list[Case]:
    """Views of about TILE steps each. One that is cut in time borrows a row from each neighbour."""
    steps, environments = case["answer"].shape
    height = min(steps, TILE)
    width = TILE // height
    cut = []
    for top, left in product(range(0, steps, height), range(0, environments, width)):
        window = slice(max(top - 1, 0), top + height + 1), slice(left, left + width)
        tile = {
            name: value[window[-value.ndim :]] if np.ndim(value) else value for name, value in case.items()
        }
        own = (np.arange(*window[0].indices(steps)) // height == top // height)[:, None]
        origin = {"step": window[0].start, "environment": left}
        cut.append(tile | {"origin": origin, "judged": own & tile.get("mask", True), "borrowed": ~own})
    return cut


def sampled(trials: Sequence[Trial]) -> list[Trial]:
    """At most TILES_SAMPLED of them, evenly spread from the first to the last."""
    return [trials[index] for index in np.unique(np.linspace(0, len(trials) - 1, TILES_SAMPLED).astype(int))]


def widened(trials: Sequence[Trial], explanation: Explanation) -> dict[Form, Explanation]:
    """For each form, the explanation with that added in its place."""
    forms = trials[0].formula.forms(trials[0].case)
    return {form: tuple(each for each in forms if each in (*explanation, form)) for form in forms}


def faults_shown(trials: Sequence[Trial], explanation: Explanation) -> set[str]:
    """The faults that would have changed these numbers, had the code had them too."""
    sample = sampled(trials)
    return {
        form.variant.name
        for form, wider in widened(trials, explanation).items()
        if form.variant.kind == "fault" and any(trial.refutes(wider) for trial in sample)
    }
