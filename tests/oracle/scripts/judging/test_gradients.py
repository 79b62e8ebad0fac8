import numpy as np
import pytest

from refppo.oracle.report import Report
from refppo.oracle.scripts.judging.gradients import check_entropy, check_gradient_clipping
from refppo.oracle.scripts.record import Clipping, Record, Update
from tests.oracle.scripts.judging.paper_records import episode, policy_loss, told

CHECKED = ["zero_grad", "gradient clipping"]


def entropy(coefficient):
    first = policy_loss(episode(2), entropy_coef=coefficient, entropy_place="a.py:3")
    return check_entropy(Record(updates=[Update(), Update([first, policy_loss([])])], passes_per_step=3))


@pytest.mark.parametrize(("each", "total"), [(0.0100001, 0.03), (0, 0)])
def test_the_entropy_coefficient_is_summed_over_the_passes_of_one_step(each, total):
    assert entropy(each) == Report(checked=["entropy"], fitted={"entropy_coef": total})


def test_a_penalty_on_entropy_is_a_fault_at_its_line():
    report = entropy(-0.01)
    assert told(report) == [("entropy-sign", "a.py:3", {})]
    assert (report.checked, report.fitted) == (["entropy"], {"entropy_coef": -0.03})


def test_a_further_term_that_is_not_the_entropy_is_left_unchecked():
    assert entropy(None) == Report(
        not_checked=[
            "entropy: the loss has a further term in the policy, which is not its exact entropy. "
            "Use check_entropy_loss."
        ]
    )


def clipping(before, after, turned=(False, False, False), stepped=(True, True, True)):
    return Clipping(*map(np.array, (before, after, turned, stepped)), "a.py:9")


def check(*clippings):
    return check_gradient_clipping(Record(clippings=[*clippings]))


def test_nothing_is_checked_if_no_optimiser_stepped():
    assert check() == Report()


def test_a_gradient_that_reaches_the_step_as_it_was_has_no_clip():
    assert check(clipping([6, 8, 2], [6.0005, 7.9993, 2])) == Report(checked=CHECKED)


def test_the_clip_is_the_norm_of_all_tensors_that_shrank_by_one_factor():
    report = check(clipping([6, 8, 2], [0.30001, 0.4, 2]))
    assert report == Report(checked=CHECKED, fitted={"max_grad_norm": 0.5})


def test_another_optimisers_tensors_count_in_the_norm_only_if_they_shrank_with_this_ones():
    stepped = [True, False, False]
    assert check(clipping([6, 8, 20], [3, 4, 1], stepped=stepped)).fitted == {"max_grad_norm": 5}
    assert check(clipping([6, 8, 20], [6, 4, 1], stepped=stepped)).fitted == {}


def test_of_two_groups_that_are_clipped_apart_the_one_that_shrank_most_is_reported():
    assert check(clipping([6, 8, 4], [1.5, 2, 3])).fitted == {"max_grad_norm": 2.5}


def test_a_gradient_whose_direction_changed_was_clipped_by_value_and_has_no_norm():
    report = check(clipping([6, 8, 2], [3, 4, 2], turned=[False, True, False]))
    assert told(report) == [("clip-by-value", "a.py:9", {})]
    assert (report.checked, report.fitted) == (CHECKED, {})
