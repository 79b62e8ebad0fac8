from contextvars import copy_context

import numpy as np
import pytest

from refppo.oracle.formula import SOUGHT, Formula, fault
from tests.oracle.helpers import toy

CASE = {"rewards": 4, "values": 1, "gamma": 0.5}


def test_a_step_is_worked_out_from_the_steps_that_it_names_and_the_case_is_left_alone():
    formula, case = toy(), dict(CASE)
    assert formula.compute("twice", case) == 6
    assert formula.compute("total", case, tuple(formula.forms(case)[:1])) == -1
    assert case == CASE


def test_each_form_replaces_a_step_and_later_variants_see_the_earlier_ones():
    formula = toy()
    negated, ten, twenty = formula.forms(CASE)
    explanations = [(ten,), (twenty,), (negated, twenty)]
    assert [formula.compute("twice", CASE, each) for each in explanations] == [26, 46, 38]


def test_a_variants_name_and_message_are_those_of_its_function():
    negated, shifted = toy().variants
    assert (negated.kind, negated.name, shifted.kind) == ("fault", "rewards-negated", "convention")
    assert negated.message == "The rewards count against.\nFix: add them."


def test_a_variant_may_divide_by_zero_in_silence_and_may_be_added_twice():
    def divided(total):
        yield {"total": np.divide(total, 0)}

    formula = toy()
    assert fault(formula)(divided) is divided
    with np.errstate(all="raise"):
        assert formula.compute("total", CASE, (formula.forms(CASE)[-1],)) == np.inf


def test_by_default_everything_is_judged_and_nothing_is_hidden_or_disputed():
    formula = Formula("bare", (), (), (), {}, (), {})
    assert (formula.compute("judged", {}), formula.compute("disputed", {})) == (True, False)
    assert (formula.hide(CASE, set()), formula.read(1, CASE), formula.designed(None)) == ((CASE, []), 1, ())
    assert (formula.scalars, formula.neutral, formula.differentiated) == ({}, {}, ())
    assert (formula.tolerance, formula.reach) == (1e-4, 3 + 3 + 2)
    with pytest.raises(AttributeError):
        formula.name = "other"


def test_a_variant_that_a_case_rules_out_has_no_forms():
    formula = toy()
    case = {"rewards": 1, "gamma": 1, "values": 0, "ruled_out": [formula.variants[0].change]}
    assert [form.variant.name for form in formula.forms(case)] == ["shifted", "shifted"]


def test_a_free_number_reaches_its_variant_alone_and_gives_a_form_for_each_usual_value():
    formula = toy()

    @fault(formula, gamma=(10, 100))
    def more(total, gamma):
        yield {"total": total + gamma}

    assert [formula.compute("total", CASE, (form,)) for form in formula.forms(CASE)[-2:]] == [13, 103]


def test_an_explanation_is_widened_by_other_variants_in_the_order_of_the_table():
    formula = toy()
    negated, ten, twenty = formula.forms(CASE)
    assert formula.widened(CASE, (ten,)) == {negated: (negated, ten)}
    assert formula.widened(CASE, (negated,)) == {ten: (negated, ten), twenty: (negated, twenty)}


@pytest.mark.parametrize(("sought", "count"), [(None, 3), ([], 2), (["rewards-negated"], 3)])
def test_a_search_for_some_faults_leaves_out_the_others_and_keeps_the_conventions(sought, count):
    context = copy_context()
    context.run(SOUGHT.set, sought)
    assert [form.variant.kind for form in context.run(toy().forms, CASE)] == [
        "fault",
        "convention",
        "convention",
    ][-count:]
