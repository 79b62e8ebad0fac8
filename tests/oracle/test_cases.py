import random
from collections import Counter

import numpy as np
import pytest

from refppo.oracle import cases
from refppo.oracle.cases import make_cases, shape_of, shrink
from tests.oracle.helpers import QUARTERS, toy


def shrunk(rewards, fails, gamma=0.5):
    rewards = np.array(rewards, float)
    case = shrink(toy(), {"rewards": rewards, "values": np.full(rewards.shape, 4.0), "gamma": gamma}, fails)
    return {name: np.asarray(value).tolist() for name, value in case.items()}


def test_numbers_are_quarters_and_flags_come_in_two_frequencies():
    assert sorted(QUARTERS) == cases.QUARTERS
    assert (np.mean(cases.SELDOM), np.mean(cases.MOSTLY)) == (1 / 4, 2 / 3)


def test_each_of_six_shapes_is_drawn_four_times_and_the_settings_take_turns():
    made = make_cases(toy(), 0)
    shapes = [(1, 1), (1, 3), (1, 4), (4, 1), (4, 3), (4, 4)]
    assert Counter(shape_of(toy(), case) for case in made) == dict.fromkeys(shapes, 4)
    assert [case["gamma"] for case in made] == [1, 0.5] * 12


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
