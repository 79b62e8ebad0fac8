from contextvars import copy_context

import numpy as np
import pytest

from refppo.oracle.formula import SOUGHT, TABLE, Form, Formula, Variant, fault, noting_asked, setting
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
    assert negated.free is None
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


def test_by_default_a_case_is_an_ordinary_one_and_a_formula_has_one_method_and_no_hard_cases():
    formula = Formula("bare", (), (), (), {}, (), {})
    flags = [formula.compute(name, {}) for name in ("is_valid", "is_hazard", "is_relative", "stage")]
    assert flags == [True, False, False, 0]
    assert [[*formula.compute(name, {})] for name in ("asked", "answered", "padding", "remarks")] == [[]] * 4
    assert (formula.methods({}, ()), formula.hard(None), formula.known_as) == ([], (), ())
    assert formula.has_vectors


def test_a_variant_changes_nothing_in_a_case_where_it_lacks_the_form():
    formula = toy()
    assert formula.compute("total", CASE, (Form(formula.variants[1], 2, None),)) == 3


def test_looking_for_forms_leaves_no_steps_in_the_case():
    case = dict(CASE)
    toy().forms(case)
    assert case == CASE


def test_a_free_number_that_the_function_asks_for_is_the_cases_and_is_not_varied():
    formula = toy()

    @fault(formula, gamma=(10, 100))
    def more(total, gamma):
        yield {"total": total + gamma}

    case, unchecked = noting_asked(CASE, {"rewards", "gamma"})
    [form] = formula.forms(case)[3:]
    assert (form.value, formula.compute("total", case, (form,)), unchecked) == (None, 3.5, [])


def test_a_setting_is_a_variant_of_its_formula_that_is_in_no_table_and_is_always_sought():
    def more(total, amount):
        yield {"total": total + amount}

    def halved(total):
        yield {"total": total / 2}

    formula, context = toy(), copy_context()
    assert (setting(formula, amount=(1, 5))(more), setting(formula)(halved)) == (more, halved)
    context.run(SOUGHT.set, [])
    forms = context.run(formula.forms, CASE)[2:]
    assert [formula.compute("total", CASE, (form,)) for form in forms] == [4, 8, 1.5]
    assert [(form.variant.kind, form.variant in TABLE) for form in forms] == [("setting", False)] * 3


def test_a_variant_that_reads_the_answers_is_an_excuse():
    changes = [lambda total, answered: None, lambda total: None]
    assert [Variant("fault", change).is_excuse for change in changes] == [True, False]


def test_the_code_under_test_gets_the_padding_under_the_mask_and_the_definition_does_not():
    case = CASE | {"rewards": np.array([2, 4]), "values": np.array([1, 3]), "padding": {"rewards": -9}}
    case["mask"] = np.array([True, False])
    assert [toy().given(name, case).tolist() for name in ("rewards", "values")] == [[2, -9], [1, 3]]
    assert (toy().compute("total", case).tolist(), toy().given("total", CASE)) == ([2, 5], 3)


def test_the_methods_are_conventions_that_depend_on_the_explanation():
    formula = toy()
    formula.steps["followed"] = lambda total: [min, abs] if total < 0 else [max]
    found = [formula.methods(CASE, each) for each in [(), tuple(formula.forms(CASE)[:1])]]
    assert [[(each.kind, each.name) for each in methods] for methods in found] == [
        [("convention", "max")],
        [("convention", "min"), ("convention", "abs")],
    ]


def test_the_dependents_of_an_input_or_step_are_all_the_steps_after_it():
    later = {"total", "twice"}
    assert toy().dependents == {
        "rewards": {"scaled", *later},
        "gamma": {"scaled", *later},
        "values": later,
        "scaled": later,
        "total": {"twice"},
    }
