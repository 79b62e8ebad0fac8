import numpy as np
import pytest

from refppo.oracle.report import Difference
from refppo.oracle.trial import Trial, errors_in
from tests.oracle.helpers import toy
from tests.oracle.test_diagnosis import trial


def test_the_first_judged_number_beyond_the_tolerance_is_the_difference():
    case = {"total": np.zeros((2, 3)), "judged": np.array([[False] * 3, [True] * 3])}
    found = Trial(toy(), case, {"total": np.array([[9, 9, 9], [0.5, 0, -1]])}, 0.5).differences(())
    assert [*found] == [Difference("total", {"step": 1, "environment": 2}, -1, 0)]


@pytest.mark.parametrize(
    ("expected", "yours", "wrong"),
    [(1, 1.5, True), (np.inf, np.inf, False), (np.nan, np.inf, False), (1, np.nan, True), (np.nan, 1, True)],
)
def test_one_failure_to_be_finite_is_as_good_as_another(expected, yours, wrong):
    with np.errstate(all="raise"):
        assert trial(toy(), expected, yours).refutes(()) is wrong


def test_a_nan_counts_only_where_it_is_judged():
    answer = {"total": np.array([1, np.nan]), "twice": np.ones(2)}
    assert Trial(toy(), {"judged": np.array([True, False])}, answer).finite
    assert not Trial(toy(), {}, answer).finite


def test_errors_are_signed_and_are_zero_within_the_tolerance_or_where_nothing_is_judged():
    case = {"total": np.array([[1, 1, 1, np.inf]]), "judged": np.array([[True, True, False, True]])}
    answer = {"total": np.array([[3, 1.25, 9, np.inf]]), "twice": np.array([[2, 1, 9, np.inf]])}
    with np.errstate(all="raise"):
        assert Trial(toy(), case, answer, 0.5).errors(()).tolist() == [-2, 0, 0, 0, 0, 1, 0, 0]


def test_the_errors_of_several_trials_follow_one_another():
    assert errors_in([trial(toy(), 1, 3), trial(toy(), 5, 4)], ()).tolist() == [-2, 1]


@pytest.mark.parametrize(
    ("answer", "agrees"),
    [
        ({"total": [1, 2.5]}, True),
        ({"total": [1, 2.6]}, False),
        ({}, False),
        ({"total": [1, 2], "twice": 2}, False),
    ],
)
def test_two_trials_agree_if_they_have_the_same_outputs_within_the_tolerance(answer, agrees):
    first = Trial(toy(), {}, {"total": np.array([1, 2])}, 0.5)
    assert first.agrees_with(Trial(toy(), {}, answer)) is agrees
