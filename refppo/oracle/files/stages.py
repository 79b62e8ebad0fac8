"""Holds one stored array against its formula, tile by tile, so that memory stays small."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from refppo.oracle.diagnosis import Trial, describe, explain, not_finite
from refppo.oracle.files.precision import tolerances
from refppo.oracle.formula import Array, Case, Explanation, Formula
from refppo.oracle.report import Counterexample, Report, plain

TILE = 2**14
TILES_SAMPLED = 16
STEPS_SHOWN = 3


@dataclass(frozen=True)
class Stage:
    """`stored` claims to be the formula's `output` for `case`."""

    name: str
    formula: Formula
    output: str
    case: Case
    stored: Array
    gain: float  # how much the formula can magnify an error in its inputs
    tiled: bool = True

    def trials(self) -> list[list[Trial]]:
        """The tiles, once for each tolerance that is worth trying."""
        inputs = [self.case[name] for name in self.formula.needs if np.ndim(self.case.get(name, 0))]
        whole = self.case | {"origin": (0, 0), "answer": self.stored}
        cases = tiles(whole) if self.tiled else [whole]
        return [
            [Trial(self.formula, case, {self.output: case["answer"]}, tolerance) for case in cases]
            for tolerance in tolerances(self.stored, inputs, self.gain)
        ]


def tiles(case: Case) -> list[Case]:
    """Views of about TILE steps each. One that is cut in time borrows a row from each neighbour."""
    steps, environments = case["answer"].shape
    height = min(steps, TILE)
    width = TILE // height
    cut = []
    for top, left in product(range(0, steps, height), range(0, environments, width)):
        rows, columns = slice(max(top - 1, 0), top + height + 1), slice(left, left + width)
        tile = {
            name: value[(rows, columns)[-value.ndim :]] if np.ndim(value) else value
            for name, value in case.items()
            if name != "origin"
        }
        own = (np.arange(*rows.indices(steps)) // height == top // height)[:, None]
        cut.append(
            tile | {"origin": (rows.start, left), "judged": own & tile.get("mask", True), "borrowed": ~own}
        )
    return cut


def sampled(trials: Sequence[Trial]) -> list[Trial]:
    """At most TILES_SAMPLED of them, evenly spread from the first to the last."""
    return [trials[index] for index in np.unique(np.linspace(0, len(trials) - 1, TILES_SAMPLED).astype(int))]


def search(stage: Stage) -> tuple[list[Trial], list[Explanation]]:
    """The tiles at the tolerance that suits them, and the explanations that fit."""
    *exact, loose = stage.trials()
    # Short numbers may have been rounded, or may be exact.
    for trials in exact:
        if explanations := explain(trials, most=1):
            return trials, explanations
    return loose, explain(loose)


def report(stage: Stage, trials: list[Trial], explanations: list[Explanation]) -> Report:
    witness = partial(_first_wrong, stage.name)
    finite = explanations or all(trial.finite for trial in trials)
    found = describe(trials, explanations, witness) if finite else not_finite(trials, witness)
    gaps = []
    if len(every := stage.trials()) > 1 and trials[0].tolerance > every[0][0].tolerance:
        gaps.append(f"Errors below {trials[0].tolerance:.2g} in {stage.name}: the numbers look rounded.")
    findings = [replace(finding, stage=stage.name) for finding in found.findings]
    return Report(findings, [stage.name], found.not_checked + gaps)


def faults_shown(trials: Sequence[Trial], explanation: Explanation) -> set[str]:
    """The faults that would have changed these numbers, had the code had them too."""
    formula, sample = trials[0].formula, sampled(trials)
    forms = formula.forms(trials[0].case)
    return {
        form.variant.name
        for form in forms
        if form.variant.kind == "fault"
        and any(trial.refutes(tuple(sorted({*explanation, form}, key=forms.index))) for trial in sample)
    }


def _first_wrong(stage: str, trials: Sequence[Trial], against: Sequence[Explanation]) -> Counterexample:
    wrong = [(trial, difference) for trial in trials for difference in trial.differences(*against)]

    def place(trial: Trial, local: dict[str, int]) -> dict[str, int]:
        return {axis: local[axis] + trial.case["origin"][number] for number, axis in enumerate(local)}

    trial, difference = min(wrong, key=lambda pair: list(place(pair[0], pair[1].place).values()))
    row, column = difference.place.values() or (0, 0)
    inputs = {}
    for name in trial.formula.needs + trial.formula.extras:
        if name in trial.case:
            value = np.asarray(trial.case[name])
            inputs[name] = plain(value[(slice(row, row + STEPS_SHOWN), column)[2 - value.ndim :]])
    return Counterexample(
        f"From the first wrong step of {stage}",
        inputs,
        replace(difference, place=place(trial, difference.place)),
    )
