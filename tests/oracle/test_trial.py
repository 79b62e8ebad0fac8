import numpy as np
import pytest

from refppo.oracle.formula import convention
from refppo.oracle.report import Difference
from refppo.oracle.trial import Trial, errors_in
from tests.oracle.helpers import answering, counting, excuses, ledger, toy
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


def test_a_trial_has_the_stage_of_its_case_and_knows_whether_that_is_a_hazard():
    trials = [Trial(toy(), case, {}) for case in ({}, {"stage": -2, "is_hazard": True})]
    assert [(each.stage, each.is_hazard) for each in trials] == [(0, False), (-2, True)]


@pytest.mark.parametrize("is_small", [False, True])
def test_an_excuse_sees_the_answer_that_it_is_to_excuse(is_small):
    formula = ledger()
    excuses(convention, formula, "anything", at=0)
    [found] = answering(formula, [7], [0])
    found.is_small = is_small
    [form] = formula.forms(found.answered_case)
    assert [found.expected("total", each).tolist() for each in [(), (form,)]] == [[0], [7]]
    assert [found.errors(each).tolist() for each in [(), (form,)]] == [[-7], [0]]


def test_a_trial_keeps_no_workings_unless_it_is_known_to_be_small():
    formula = toy()
    runs, found = counting(formula, "total"), trial(formula, 1, 1)
    assert (found.refutes(()), found.refutes(()), len(runs), found.is_small) == (False, False, 2, False)
    found.is_small = True
    assert (found.refutes(()), found.refutes(()), len(runs)) == (False, False, 3)


def test_two_trials_that_differ_in_one_output_of_two_do_not_agree():
    one, other = (Trial(toy(), {}, {"total": np.ones(2), "twice": np.full(2, each)}) for each in (2, 3))
    assert not one.agrees_with(other)
