"""The combinations of conventions that a patched function may follow."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from refppo.oracle.adapter import Adapter
from refppo.oracle.formula import Case, Explanation, Form, Formula
from refppo.oracle.search import MOST_VARIANTS
from refppo.oracle.staging import MOST_ADDED, advance
from refppo.oracle.wishes import Wishes


def allowed(
    adapter: Adapter, cases: Sequence[Case], fitted: dict[str, float], wishes: Wishes
) -> list[Explanation]:
    """The shortest come first. A free number is at its fitted value, if it has one."""
    formula, case = adapter.formula, adapter.seen(cases[0])
    kept: Explanation = ()
    most = MOST_VARIANTS
    if any(formula.compute("stage", each) < 0 for each in cases):
        # There are too many methods to try all, and the simpler cases show which one the code follows.
        kept, most = _conventions_so_far(adapter, cases), MOST_ADDED
    forms = [
        form._replace(value=fitted.get(str(form.variant.free), form.value))
        for form in formula.forms(case)
        if _is_tolerated(form, wishes) and not form.variant.is_excuse
    ]
    excuses = [Form(variant, 0, None) for variant in formula.variants if variant.is_excuse]
    # An excuse only lets more answers pass, so every combination has those that it may.
    fixed = [form for form in [*kept, *excuses] if _is_tolerated(form, wishes)]
    if wishes.expect is not None:
        most += len(wishes.expect)
        forms = [form for form in forms if form.variant.kind != "setting"]
    found = _combinations(formula, fixed, [*dict.fromkeys(forms)], most)
    return [each for each in found if _meets(formula, case, each, wishes)]


def _conventions_so_far(adapter: Adapter, cases: Sequence[Case]) -> Explanation:
    best = advance([], [()], [adapter.run(case) for case in cases]).explanations[0]
    return tuple(form for form in best if not form.variant.is_excuse)


def _is_tolerated(form: Form, wishes: Wishes) -> bool:
    kind, name = form.variant.kind, form.variant.name
    if kind == "convention" and wishes.expect is not None:
        return name in wishes.expect
    return kind != "fault" or name in wishes.accept


def _combinations(
    formula: Formula, fixed: Sequence[Form], forms: Sequence[Form], most: int
) -> Iterator[Explanation]:
    for size in range(most + 1):
        for more in combinations(forms, size):
            if len({form.variant for form in [*fixed, *more]}) == len(fixed) + size:
                yield formula.in_order([*fixed, *more])


def _meets(formula: Formula, case: Case, explanation: Explanation, wishes: Wishes) -> bool:
    if wishes.expect is None:
        return True
    methods = {each.name for each in formula.methods(case, explanation)}
    return methods <= {*wishes.expect} <= methods | {form.variant.name for form in explanation}
