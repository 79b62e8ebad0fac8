import numpy as np
import pytest

from refppo.oracle.report import Difference, Report
from refppo.oracle.scripts.judging.ratios import check_first_ratio, check_old_log_probs
from refppo.oracle.scripts.record import Record, Update
from tests.oracle.scripts.judging.paper_records import about, episode, names, policy_loss, told

STILL = Report(
    not_checked=[
        "Whether old log-probabilities stay fixed: no sample was reused after the policy had changed."
    ]
)


def first_ratio(rows, log_ratios, advantages=0.5):
    return check_first_ratio(Record(updates=[Update([policy_loss(rows, advantages, log_ratios)])]))


def test_a_first_ratio_of_one_up_to_rounding_is_right():
    assert first_ratio(episode(3), [0, 0.0009, -0.0009]) == Report(checked=["ratio"])


def test_the_first_ratio_furthest_from_one_is_shown_with_a_count_of_the_wrong_ones():
    first, second = episode(2), episode(3, 0, 1, 1)
    updates = [
        Update([policy_loss(first, log_ratios=[0.25, 0], place="a.py:3")]),
        Update([policy_loss(second, log_ratios=[0.0011, -0.5, 0], place="a.py:5")]),
    ]
    report = check_first_ratio(Record(updates=updates))
    assert told(report) == [("sampler-scorer-mismatch", "a.py:5", about(second[1], wrong_ratios=3))]
    assert report.findings[0].counterexample.difference == Difference("log_ratio", {}, -0.5, 0)
    assert report.checked == ["ratio"]


def test_a_row_that_is_no_known_step_must_have_a_ratio_of_one_too():
    assert told(first_ratio([None, None], [0, -0.5])) == [
        ("sampler-scorer-mismatch", None, {"wrong_ratios": 1})
    ]


def test_a_sample_with_no_weight_or_from_another_rollout_may_have_any_ratio():
    assert first_ratio(episode(1) + episode(1, 0, 1, 1), 0.5, [0, 1]) == Report(checked=["ratio"])


def test_ratios_that_are_wrong_only_on_a_bound_come_from_storing_the_clipped_action():
    steps = episode(3)
    steps[0].on_bound = steps[1].on_bound = True
    assert names(first_ratio(steps, [0.5, -0.5, 0])) == ["clipped-action-stored"]
    assert names(first_ratio(steps, [0.5, -0.5, 0.5])) == ["sampler-scorer-mismatch"]


@pytest.mark.parametrize(
    ("log_ratios", "name"),
    [
        ([-0.5, -0.25, 0], "mask-missing-in-update"),
        ([-0.5, 0.25, 0], "sampler-scorer-mismatch"),
        ([-0.5, -0.25, -0.25], "sampler-scorer-mismatch"),
    ],
)
def test_ratios_that_are_wrong_only_under_a_mask_and_all_too_low_come_from_leaving_it_out(log_ratios, name):
    steps = episode(3)
    steps[0].legal = steps[1].legal = np.array([True, False])
    assert names(first_ratio(steps, log_ratios)) == [name]


def revisit(change, log_ratios, moved=True):
    """Three steps come again in another order, and one output of one of them has changed."""
    a, b, c = episode(3)
    first = policy_loss([a, b, c, None], outputs=[[1, 2], [3, 4], [5, 6], [7, 8]])
    outputs = [[0, 0], [5, 6], [1, 2 + change], [3, 4]]
    second = policy_loss([None, c, a, b], None, log_ratios, outputs, moved=moved, place="a.py:5")
    return check_old_log_probs(Record(updates=[Update([first, second])]))


def test_ratios_that_stay_at_one_while_the_outputs_move_show_refreshed_old_log_probs():
    report = revisit(-0.5, [0, 9e-7, 0, -9e-7])
    shown = {"largest_change_of_an_output": 0.5, "every_ratio": 1}
    assert told(report) == [("old-log-probs-refreshed", "a.py:5", shown)]
    assert (report.checked, report.not_checked) == (["old log-probabilities"], [])


def test_one_ratio_that_moves_with_the_outputs_shows_that_old_log_probs_are_kept():
    assert revisit(0.0011, [0, 0, 1.1e-6, 0]) == Report(checked=["old log-probabilities"])


def test_old_log_probs_are_not_checked_unless_both_the_weights_and_the_outputs_moved():
    assert revisit(0.0009, 0) == STILL
    assert revisit(0.5, 0, moved=False) == STILL


def test_outputs_are_compared_only_within_an_update():
    steps = episode(2)
    updates = [Update([policy_loss(steps)]), Update([policy_loss(steps, outputs=3, moved=True)])]
    assert check_old_log_probs(Record(updates=updates)) == STILL
