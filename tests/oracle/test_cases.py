import random
from functools import cache
from itertools import chain, combinations, product

import numpy as np
import pytest

from refppo.oracle import cases
from refppo.oracle.adapter import as_seen, make_trial
from refppo.oracle.cases import make_cases, shape_of, shrink
from refppo.oracle.formulas import CHECKS
from tests.oracle.helpers import toy


def shrunk(rewards, fails, gamma=0.5):
    rewards = np.array(rewards, float)
    case = shrink(toy(), {"rewards": rewards, "values": np.full(rewards.shape, 4.0), "gamma": gamma}, fails)
    return {name: np.asarray(value).tolist() for name, value in case.items()}


def test_the_numbers_are_exact_in_float32_and_spread_evenly_from_minus_four_to_four():
    assert np.float32(cases.QUARTERS).tolist() == cases.QUARTERS
    assert (min(cases.QUARTERS), max(cases.QUARTERS), len(set(np.diff(cases.QUARTERS)))) == (-4, 4, 1)


def test_flags_take_both_values_and_lean_as_their_names_say():
    assert 0 < np.mean(cases.SELDOM) < 1 / 2 < np.mean(cases.MOSTLY) < 1


def test_the_shapes_expose_a_squeezed_axis_and_a_transposition_at_every_setting():
    met = {(shape_of(toy(), case), case["gamma"]) for case in make_cases(toy(), 0)}
    kinds = {(rows == 1, columns == 1, rows == columns) for (rows, columns), _ in met}
    assert len(kinds) == 5  # one number, one row, one column, square and oblong
    assert {gamma for _, gamma in met} == {1, 0.5}


def test_the_vectors_keep_their_ids_when_extreme_cases_are_added():
    formula = toy(extreme=lambda draw: [draw(9, 9)])
    vectors, (*mild, extreme) = make_cases(formula, 0), make_cases(formula, 0, extreme=True)
    np.testing.assert_equal(vectors, mild)
    assert (len(vectors), shape_of(formula, extreme)) == (24, (9, 9))


@pytest.mark.parametrize("formula", [*chain(*CHECKS.values())], ids=lambda formula: formula.name)
def test_the_cases_tell_every_variant_from_the_definition_and_from_every_other(formula):
    offered = {*formula.needs, *formula.extras} - {"probs", "old_probs"}  # with those, no softmax is seen
    made = [as_seen(formula, case, offered)[0] for case in make_cases(formula, 0, extreme=True)]
    outputs = [*formula.outputs, *(f"{name}_gradient" for name in formula.differentiated)]
    forms = formula.forms(made[0])

    @cache
    def answered(number, explanation):
        case = made[number]
        pairs = {name: [formula.compute(name, case, each) for each in (explanation, ())] for name in outputs}
        return make_trial(
            formula, case, {name: np.broadcast_arrays(*pair)[0] for name, pair in pairs.items()}
        )

    def differ(one, other):
        return any(answered(number, one).refutes(other) for number in reversed(range(len(made))))

    groups = {variant: [(each,) for each in forms if each.variant == variant] for variant in formula.variants}
    visible = [variant for variant in groups if any(differ(each, ()) for each in groups[variant])]
    for one, other in combinations(visible, 2):
        assert any(differ(*pair) for pair in product(groups[one], groups[other])), (one.name, other.name)
    # The rest adjust another variant, as a wrong clip range does value clipping. Only files have minibatches.
    for variant in {form.variant for form in forms if form.variant.name != "minibatch-scope"} - {*visible}:
        [form], others = groups[variant][-1], (groups[other][0] for other in visible)
        assert any(differ(formula.widened(made[0], other)[form], other) for other in others), variant.name


def test_designed_cases_come_first_from_the_seeded_generator_and_are_flat_for_one_axis():
    formula = toy(axes=("sample",), designed=lambda draw: [draw(2, 9)])
    assert make_cases(formula, 7)[0]["rewards"].tolist() == random.Random(7).choices((1, 2, -3), k=18)


def test_a_case_shrinks_to_the_one_number_that_matters():
    result = shrunk([[1, 2, 3], [4, 5, 6], [7, 8, 9]], lambda case: (case["rewards"] == 5).any())
    assert result == {"rewards": [[5]], "values": [[0]], "gamma": 1}


@pytest.mark.parametrize(
    ("needed", "expected"), [((2, 4), [2, 0, 4]), ((1, 2), [1, 2]), ((4, 5), [4, 5]), ((3,), [3])]
)
def test_steps_are_dropped_from_both_ends_and_those_between_are_zeroed(needed, expected):
    result = shrunk([[1], [2], [3], [4], [5]], lambda case: np.isin(needed, case["rewards"]).all())
    assert result["rewards"] == [[number] for number in expected]


def test_columns_are_dropped_before_rows():
    result = shrunk([[5, 6], [7, 8]], lambda case: (case["rewards"] > 4).sum() > 1)
    assert result["rewards"] == [[5], [7]]


def test_a_number_whose_sign_is_all_that_matters_becomes_one_and_a_needed_setting_stays():
    result = shrunk([[-3.5]], lambda case: case["rewards"].min() < 0 and case["gamma"] == 0.5)
    assert result == {"rewards": [[-1]], "values": [[0]], "gamma": 0.5}


@pytest.mark.parametrize(("steps", "total"), [(16, 1), (17, 34)])
def test_numbers_are_simplified_one_by_one_only_up_to_sixteen(steps, total):
    result = shrunk([[2]] * steps, lambda case: len(case["rewards"]) == steps and case["rewards"].any())
    assert (np.sum(result["rewards"]), result["values"]) == (total, [[0]] * steps)
