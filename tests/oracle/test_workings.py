from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from refppo.oracle.cases import shape_of
from refppo.oracle.formula import Form, convention, fault
from refppo.oracle.workings import Workings
from tests.oracle.helpers import FORMULAS, compared, counting, seen_cases, toy

CASE = {"rewards": 4, "values": 1, "gamma": 0.5}


def test_each_explanation_gets_its_own_numbers_whatever_was_asked_before_and_the_case_is_left_alone():
    formula, case = toy(), dict(CASE)
    negated, ten, twenty = formula.forms(case)
    workings = Workings(formula, case)
    explanations = [(), (negated,), (negated, ten), (negated, twenty), (ten,), (), (negated, twenty), ()]
    assert [workings.compute("twice", each) for each in explanations] == [6, -2, 18, 38, 26, 6, 38, 6]
    assert (case, workings.compute("judged", (ten,))) == (CASE, True)


def test_a_step_is_worked_out_again_only_for_a_variant_that_bears_on_it():
    formula = toy()
    runs = counting(formula, "total")

    @fault(formula)
    def doubled(twice):
        yield {"twice": 2 * twice}

    negated, ten, twenty, last = formula.forms(CASE)
    runs.clear()
    workings = Workings(formula, CASE)
    found = [workings.compute("total", each) for each in [(), (), (last,), (ten,), (twenty,), (ten, last)]]
    assert (found, len(runs)) == ([3, 3, 3, 13, 23, 13], 1)
    explanations = [(negated,), (negated,), (negated, ten), (negated, twenty), (negated, last), ()]
    assert ([workings.compute("total", each) for each in explanations], len(runs)) == (
        [-1, -1, 9, 19, -1, 3],
        2,
    )


def test_a_step_that_one_variant_replaced_stays_so_when_the_next_changes_what_it_came_from():
    formula = toy()
    negated, ten, _ = formula.forms(CASE)
    assert Workings(formula, CASE).compute("twice", (ten, negated)) == 26


def test_a_variant_gets_its_free_number_and_changes_nothing_where_it_lacks_the_form():
    formula = toy()

    @convention(formula, amount=(1, 100))
    def more(values, amount):
        yield {"values": values + amount}

    workings, variant = Workings(formula, CASE), formula.variants[-1]
    assert [workings.compute("total", (Form(variant, number, 50),)) for number in (0, 1)] == [53, 3]


def test_a_step_that_can_be_read_only_once_is_made_anew_each_time():
    formula = toy()
    formula.steps["parts"] = lambda scaled, values: iter([scaled, values])
    workings = Workings(formula, CASE)
    assert [[*workings.compute("parts", ())] for _ in range(2)] == [[2, 1], [2, 1]]


def test_a_step_may_divide_by_zero_in_silence():
    formula = toy()
    formula.steps["twice"] = lambda total: np.divide(total, 0)
    with np.errstate(all="raise"):
        assert Workings(formula, CASE).compute("twice", ()) == np.inf


@given(
    st.lists(
        st.tuples(st.sampled_from(["scaled", "total", "twice"]), st.lists(st.integers(0, 2), max_size=3))
    )
)
def test_any_run_of_questions_is_answered_as_the_formula_answers_each_by_itself(questions):
    formula = toy()
    workings, forms = Workings(formula, CASE), formula.forms(CASE)
    for name, numbers in questions:
        explanation = tuple(forms[number] for number in numbers)
        assert workings.compute(name, explanation) == formula.compute(name, CASE, explanation)


@pytest.mark.slow
@pytest.mark.parametrize("asks_for", ["few", "many"])
@pytest.mark.parametrize("formula", FORMULAS, ids=lambda formula: formula.name)
def test_any_two_forms_of_a_real_formula_combine_and_the_workings_give_what_it_computes(formula, asks_for):
    made = seen_cases(formula, {*formula.needs, *(formula.extras if asks_for == "many" else ())})
    # One case of each later stage, and of the others one with one row, one column, both and neither.
    kinds = {
        (max(formula.compute("stage", case), 0), *(size > 1 for size in shape_of(formula, case))): case
        for case in made
    }
    for turn, case in enumerate(kinds.values()):
        # These answers give every excuse its form, in the cases that it is meant for.
        case = case | {"answered": {name: formula.compute(name, case) * np.nan for name in compared(formula)}}
        # One value of a free number is enough, and it is the lowest and the highest by turns.
        forms = formula.forms(case)[:: (-1) ** turn]
        forms = formula.in_order({(form.variant, form.number): form for form in forms}.values())
        workings, names = Workings(formula, case), [*compared(formula), "followed", "remarks"]
        pairs = (pair for pair in combinations(forms, 2) if pair[0].variant != pair[1].variant)
        for number, pair in enumerate(pairs):
            spelt = " with ".join(form.variant.name for form in pair)
            try:
                found = [workings.compute(name, pair) for name in names]
            except Exception as error:
                pytest.fail(f"{spelt}: {error!r}")
            if number % len(kinds) == turn:  # each pair in about one case, since this is far slower
                np.testing.assert_equal(found, [formula.compute(name, case, pair) for name in names], spelt)
