"""Works out a formula's steps in one case for many explanations, without doing the same work twice.

It gives what `Formula.compute` gives. A search tries explanations that begin alike one after another, so the
steps are kept for each beginning of the last one, and a variant redoes only those that it bears on.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from refppo.oracle.formula import COMMON_STEPS, Case, Explanation, Form, Formula, parameters


class Sheet(NamedTuple):
    explanation: Explanation
    given: Case  # the case, and what the variants have replaced
    known: Case  # those, and the steps that have been worked out from them


class Workings:
    def __init__(self, formula: Formula, case: Case) -> None:
        self.formula, self.sheets = formula, [Sheet((), case, dict(case))]

    def compute(self, name: str, explanation: Explanation) -> Any:
        self.sheets = [
            sheet for size, sheet in enumerate(self.sheets) if sheet.explanation == explanation[:size]
        ]
        with np.errstate(all="ignore"):
            for form in explanation[len(self.sheets) - 1 :]:
                self.sheets.append(self._changed(self.sheets[-1], form))
            return self._look_up(name, self.sheets[-1].known)

    def _changed(self, sheet: Sheet, form: Form) -> Sheet:
        forms = form.variant.changes(form.value, lambda name: self._look_up(name, sheet.known))
        change: Case = next(islice(forms, form.number, None), {})
        stale = set[str]().union(*(self.formula.dependents.get(name, ()) for name in change))
        given = sheet.given | change
        known = {name: value for name, value in sheet.known.items() if name not in stale}
        return Sheet((*sheet.explanation, form), given, known | given)

    def _look_up(self, name: str, known: Case) -> Any:
        if name in known:
            return known[name]
        step = self.formula.steps.get(name) or COMMON_STEPS[name]
        value = step(*[self._look_up(each, known) for each in parameters(step)])
        if not isinstance(value, Iterator):  # which can be read only once
            known[name] = value
        return value
