import random
from functools import cache
from itertools import combinations, product

import numpy as np
import pytest

from refppo.oracle import cases
from refppo.oracle.adapter import make_trial
from refppo.oracle.cases import make_cases, shape_of, shrink
from refppo.oracle.formula import Form
from tests.oracle.helpers import FORMULAS, compared, seen_cases, toy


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


def askings(formula):
    """What functions ask for: every extra input, none, all but one, and only one."""
    extras = [name for name in formula.extras if name not in ("probs", "old_probs")]  # those hide the softmax
    yield {*formula.needs, *extras}
    yield {*formula.needs}
    yield from ({*formula.needs, *extras} - {name} for name in extras)
    yield from ({*formula.needs, name} for name in extras)


class Bench:
    """Compares the variants that predict numbers, on the cases as a function of some inputs meets them."""

    def __init__(self, formula, asked):
        self.formula, self.cases, self.groups = formula, seen_cases(formula, asked), {}
        self.answered, self.is_visible = cache(self.answered), cache(self.is_visible)
        for form in formula.forms(self.cases[0]):
            # Only files have minibatches.
            if not form.variant.is_excuse and form.variant.name != "minibatch-scope":
                self.groups.setdefault(form.variant, []).append((form,))

    def answered(self, number, explanation):
        formula, case = self.formula, self.cases[number]
        pairs = {
            name: [formula.compute(name, case, each) for each in (explanation, ())]
            for name in compared(formula)
        }
        return make_trial(
            formula, case, {name: np.broadcast_arrays(*pair)[0] for name, pair in pairs.items()}
        )

    def differ(self, one, other):
        return any(self.answered(number, one).refutes(other) for number in reversed(range(len(self.cases))))

    def is_visible(self, variant):
        return any(self.differ((), each) for each in self.groups.get(variant, []))

    def told_apart(self, wanted):
        """Those of the variants that change the numbers. None of them may pass for any other."""
        visible = {*filter(self.is_visible, wanted)}
        for one, other in combinations(self.groups, 2):
            if visible & {one, other} and self.is_visible(one) and self.is_visible(other):
                pairs = product(self.groups[one], self.groups[other])
                assert any(self.differ(*pair) for pair in pairs), (one.name, other.name)
        return visible

    def adjusts_another(self, variant):
        """As a wrong clip range does value clipping."""
        others = (
            self.groups[other][0] for other in self.groups if other != variant and self.is_visible(other)
        )
        return variant in self.groups and any(
            self.differ(other, self.formula.in_order(other + self.groups[variant][-1])) for other in others
        )


# These are slow, or have settings that show only where an input is not asked for.
BIG = ("masked_mean", "group_advantages", "token_loss", "token_log_probs", "token_rewards")


@pytest.mark.parametrize(
    "formula", [each for each in FORMULAS if each.name not in BIG], ids=lambda formula: formula.name
)
def test_the_cases_tell_every_variant_from_the_definition_and_from_every_other(formula):
    bench = Bench(formula, next(askings(formula)))
    rest = bench.groups.keys() - bench.told_apart(bench.groups)
    assert [variant.name for variant in rest if not bench.adjusts_another(variant)] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", dict.fromkeys(formula.name for formula in FORMULAS))
def test_every_variant_and_setting_is_told_from_the_others_in_a_function_that_asks_for_the_right_inputs(name):
    formulas = [formula for formula in FORMULAS if formula.name == name]
    benches = [Bench(formula, asked) for formula in formulas for asked in askings(formula)]
    rest = {each for each in formulas[0].variants if not each.is_excuse and each.name != "minibatch-scope"}
    for bench in benches:
        rest -= bench.told_apart(rest)
    assert [each.name for each in rest if not any(bench.adjusts_another(each) for bench in benches)] == []


SPOILERS = [
    lambda right: right + 1,
    lambda right: right * np.nan,
    lambda right: np.where(np.isclose(right, 0), 1 / 30, right),
    lambda right: np.ldexp(np.round(np.frexp(right)[0] * 2**8) / 2**8, np.frexp(right)[1]),  # to bfloat16
]


@pytest.mark.slow
@pytest.mark.parametrize(
    "formula",
    [each for each in FORMULAS if any(variant.is_excuse for variant in each.variants)],
    ids=lambda formula: formula.name,
)
def test_each_excuse_covers_wrong_answers_of_its_own_and_none_covers_an_error_in_every_case(formula):
    made = seen_cases(formula, next(askings(formula)))
    covered = {variant: set() for variant in formula.variants if variant.is_excuse}
    for (number, case), spoil in product(enumerate(made), SPOILERS):
        answer = {name: spoil(formula.compute(name, case)) for name in formula.outputs[:1]}
        trial = make_trial(formula, case, answer)
        for variant in covered if trial.refutes(()) else ():
            if not trial.refutes((Form(variant, 0, None),)):
                covered[variant].add((number, spoil))
    assert len({frozenset(), *map(frozenset, covered.values())}) == 1 + len(covered)
    assert not set().union(*covered.values()) >= {(number, SPOILERS[0]) for number in range(len(made))}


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


def test_hard_cases_come_last_and_only_when_they_are_asked_for():
    formula = toy(extreme=lambda draw: [draw(9, 9)], hard=lambda draw: [draw(7, 7)])
    choices = [{}, {"extreme": True}, {"hard": True}, {"extreme": True, "hard": True}]
    added = [[len(case["rewards"]) for case in make_cases(formula, 0, **each)[24:]] for each in choices]
    assert added == [[], [9], [7], [9, 7]]


def test_a_case_that_makes_no_sense_is_never_made_and_never_shrunk_to():
    formula = toy(hard=lambda draw: [draw(1, 9)])
    formula.steps["is_valid"] = lambda rewards: len(rewards) > 1
    made = make_cases(formula, 0, hard=True)
    assert [len(case["rewards"]) for case in made] == [4] * 12
    assert shape_of(formula, shrink(formula, made[-1], lambda case: True)) == (2, 1)
