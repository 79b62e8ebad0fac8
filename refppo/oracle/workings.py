"""Works out a formula's steps in one case for many explanations, without doing the same work twice.

It gives what `Formula.compute` gives. A search tries explanations that begin alike one after another, so the
steps are kept for each beginning of the last one, and a variant redoes only those that it bears on.
"""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from refppo.oracle.formula import Case, Explanation, Form, Formula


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
            return self.formula.look_up(name, self.sheets[-1].known)

    def _changed(self, sheet: Sheet, form: Form) -> Sheet:
        forms = form.variant.changes(form.value, lambda name: self.formula.look_up(name, sheet.known))
        change: Case = next(islice(forms, form.number, None), {})
        stale = set[str]().union(*(self.formula.dependents.get(name, ()) for name in change))
        given = sheet.given | change
        known = {name: value for name, value in sheet.known.items() if name not in stale}
        return Sheet((*sheet.explanation, form), given, known | given)
