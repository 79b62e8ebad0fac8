"""The combinations of conventions that a patched function may follow."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from refppo.oracle.adapter import Adapter
from refppo.oracle.catalogue import variants_of
from refppo.oracle.formula import Case, Explanation, Form, Formula
from refppo.oracle.report import Report
from refppo.oracle.search import MOST_VARIANTS
from refppo.oracle.staging import MOST_ADDED, advance
from refppo.oracle.wishes import Wishes


def allowed(adapter: Adapter, cases: Sequence[Case], report: Report, wishes: Wishes) -> list[Explanation]:
    """The shortest come first. A free number is at the value that the report has fitted, if any."""
    formula, case = adapter.formula, adapter.seen(cases[0])
    kept: Explanation = ()
    most = MOST_VARIANTS
    if any(formula.compute("stage", each) < 0 for each in cases):
        # There are too many methods to try all, and the simpler cases show which one the code follows.
        kept, most = advance([], [()], [adapter.run(each) for each in cases]).explanations[0], MOST_ADDED
    forms = [
        form._replace(value=report.fitted.get(str(form.variant.free), form.value))
        for form in formula.forms(case)
        if _is_tolerated(form, wishes)
    ]
    excuses = [Form(variant, 0, None) for variant in formula.variants if variant.is_excuse]
    # An excuse only lets more answers pass, so every combination has those that it may.
    fixed = [form for form in dict.fromkeys([*kept, *excuses]) if _is_tolerated(form, wishes)]
    if wishes.expect is None:
        # To change the method that was found, such as by dropping GRPO's division, is no fix.
        named = _methods(formula, case, kept) & {finding.name for finding in report.findings}
        found = _combinations(formula, fixed, forms, most)
        return [each for each in found if named <= _methods(formula, case, each)]
    forms = [form for form in forms if form.variant.kind != "setting"]
    # What is expected of half precision is left to the second check.
    names = {variant.name for variant in variants_of(formula)} & {*wishes.expect}
    found = _combinations(formula, fixed, forms, most + len(names))
    return [each for each in found if _follows_just(formula, case, each, names)]


def _methods(formula: Formula, case: Case, explanation: Explanation) -> set[str]:
    return {each.name for each in formula.methods(case, explanation)}


def _is_tolerated(form: Form, wishes: Wishes) -> bool:
    kind, name = form.variant.kind, form.variant.name
    if kind == "convention" and wishes.expect is not None:
        return name in wishes.expect
    return kind != "fault" or name in wishes.accept


def _combinations(
    formula: Formula, fixed: Sequence[Form], forms: Sequence[Form], most: int
) -> Iterator[Explanation]:
    for size in range(most + 1):
        for more in combinations(dict.fromkeys(forms), size):
            if len({form.variant for form in [*fixed, *more]}) == len(fixed) + size:
                yield formula.in_order([*fixed, *more])


def _follows_just(formula: Formula, case: Case, explanation: Explanation, names: set[str]) -> bool:
    methods = _methods(formula, case, explanation)
    return methods <= names <= methods | {form.variant.name for form in explanation}
