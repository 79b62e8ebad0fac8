"""One answer of the code under test, and where it differs from a formula."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from refppo.oracle.formula import Array, Case, Explanation, Formula
from refppo.oracle.report import Difference
from refppo.oracle.workings import Workings


@dataclass
class Trial:
    """One case and what the code under test made of it: its outputs by name, or the error that it raised."""

    formula: Formula
    case: Case
    answer: dict[str, Array]
    tolerance: float = 0
    error: str | None = None
    is_small: bool = False  # so that its workings may be kept, which take memory

    @property
    def disputed(self) -> bool:
        return bool(self.formula.compute("disputed", self.case))

    @property
    def stage(self) -> int:
        return int(self.formula.compute("stage", self.case))

    @property
    def is_hazard(self) -> bool:
        return bool(self.formula.compute("is_hazard", self.case))

    @cached_property
    def judged(self) -> Any:
        return self.formula.compute("judged", self.case)

    @property
    def finite(self) -> bool:
        return all(np.isfinite(yours).all(where=self.judged) for yours in self.answer.values())

    @property
    def answered_case(self) -> Case:
        return self.case | {"answered": self.answer}

    @cached_property
    def workings(self) -> Workings:
        return Workings(self.formula, self.answered_case)

    def expected(self, output: str, explanation: Explanation) -> Any:
        if self.is_small:
            return self.workings.compute(output, explanation)
        return self.formula.compute(output, self.answered_case, explanation)

    def differences(self, *explanations: Explanation) -> Iterator[Difference]:
        """In each output, the first number that no explanation gives. The first says what is right."""
        for output, yours in self.answer.items():
            expected = {each: self.expected(output, each) for each in explanations}
            wrong = self.judged
            for numbers in expected.values():
                wrong = wrong & ~same(yours, numbers, self.tolerance)
            if wrong.any():
                index = np.unravel_index(wrong.argmax(), wrong.shape)
                place = dict(zip(self.formula.axes, map(int, index)))
                right = np.broadcast_to(expected[explanations[0]], yours.shape)
                yield Difference(output, place, float(yours[index]), float(right[index]))

    def agrees_with(self, other: "Trial") -> bool:
        """Whether both have the same outputs, with the same numbers."""
        return self.answer.keys() == other.answer.keys() and all(
            same(yours, other.answer[name], self.tolerance).all() for name, yours in self.answer.items()
        )

    def refutes(self, *explanations: Explanation) -> bool:
        return any(self.differences(*explanations))

    def errors(self, explanation: Explanation) -> Array:
        """For each judged number, the explanation's minus the answer's, or 0 if the two count as the same."""
        errors = []
        for output, yours in self.answer.items():
            expected = self.expected(output, explanation)
            wrong = self.judged & ~same(yours, expected, self.tolerance)
            errors.append(np.subtract(expected, yours, out=np.zeros(wrong.shape), where=wrong).ravel())
        return np.concatenate(errors)


def errors_in(trials: Sequence[Trial], explanation: Explanation) -> Array:
    return np.concatenate([trial.errors(explanation) for trial in trials])


def same(yours: Array, expected: Array, tolerance: float) -> Array:
    with np.errstate(invalid="ignore"):
        close: Array = np.abs(yours - expected) <= tolerance
    return close | ~(np.isfinite(yours) | np.isfinite(expected))
