"""The suites of one formula each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from refppo.oracle.adapter import as_seen, failed_trial, make_trial
from refppo.oracle.cases import make_cases
from refppo.oracle.formula import Case, Formula
from refppo.oracle.formulas import CHECKS, aggregation
from refppo.oracle.formulas.advantages import GAE
from refppo.oracle.functions import judge
from refppo.oracle.names import STAND_INS
from refppo.oracle.report import Report, plain
from refppo.oracle.trial import Trial
from refppo.oracle.update.optimizer import ADAM, CLIPPING
from refppo.oracle.vectors.gradients import blame_gradients

MASKED = "_masked"


@dataclass
class Piece:
    formula: Formula
    inputs: list[str]
    idle: Sequence[str] = ()  # the inputs that have no effect in this suite

    @property
    def axes(self) -> tuple[str, ...]:
        return self.formula.axes

    @property
    def keys(self) -> list[str]:
        """What an answer may hold. It must hold the first."""
        return [*self.formula.outputs, *(f"{name}_gradient" for name in self.formula.differentiated)]

    @property
    def expected(self) -> list[str]:
        """The outputs that everyone has, and the gradients in the inputs."""
        outputs = [name for name in self.formula.outputs if name != "by_dimension"]
        return outputs + [f"{name}_gradient" for name in self.formula.differentiated if name in self.inputs]

    @property
    def seen(self) -> list[tuple[Case, list[str]]]:
        asked = [name for name in self.inputs if name not in self.idle]
        return [as_seen(self.formula, case, asked) for case in make_cases(self.formula, seed=0, extreme=True)]

    @property
    def cases(self) -> list[Case]:
        return [case for case, _ in self.seen if not self.formula.compute("disputed", case)]

    def entries(self) -> Iterator[Case]:
        formula = self.formula
        for case in self.cases:
            faults = [form for form in formula.forms(case) if form.variant.kind == "fault"]
            trial = make_trial(formula, case, {name: formula.compute(name, case) for name in self.expected})
            yield {
                "inputs": {name: plain(formula.compute(name, case)) for name in self.inputs},
                "expected": {name: plain(value) for name, value in trial.answer.items()},
                "tolerance": trial.tolerance,
                "exposes": sorted({form.variant.name for form in faults if trial.refutes((form,))}),
            }

    def grade(self, answers: list[Case], accept: Sequence[str]) -> Report:
        trials = [self._trial(case, answer) for case, answer in zip(self.cases, answers)]
        report = judge(trials, self.inputs, None)
        if report.verdict == "unexplained":
            report = blame_gradients(trials, self.inputs) or report
        report += Report(not_checked=[*dict.fromkeys(gap for _, gaps in self.seen for gap in gaps)])
        for key in self.keys[1:]:
            count = sum(key in answer for answer in answers)
            if 0 < count < len(answers):
                report += Report(inconclusive=[f"{key}: only {count} of {len(answers)} answers have it."])
            if not count and key in self.expected:
                report += Report(not_checked=[f"{key}: no answer has it."])
        return report

    def _trial(self, case: Case, answer: Case) -> Trial:
        first, *optional = self.keys
        try:
            names = [first, *(name for name in optional if name in answer)]
            return make_trial(self.formula, case, {name: np.asarray(answer[name]) for name in names})
        except (KeyError, ValueError, TypeError, OverflowError) as error:
            return failed_trial(self.formula, case, error)


def _pieces(formula: Formula) -> dict[str, Piece]:
    """An input that only restates others is left out. Where a mask is optional, so is its suite."""
    restated = {*STAND_INS, "dones", "episode_starts", "last_done", *aggregation.INPUTS} - {"mask"}
    whole = Piece(formula, [*formula.needs, *(name for name in formula.extras if name not in restated)])
    if "mask" not in formula.extras:
        return {formula.name: whole}
    return {formula.name: replace(whole, idle=("mask", "temperature")), formula.name + MASKED: whole}


FORMULAS = [
    formula for formula in chain(*CHECKS.values(), [CLIPPING, ADAM]) if formula.grids and formula.has_vectors
]
PIECES = {name: piece for formula in FORMULAS for name, piece in _pieces(formula).items()}
PIECES["gae_dones"] = Piece(GAE, [*GAE.needs, "dones", "last_value"])
