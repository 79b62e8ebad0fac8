import numpy as np

from refppo.oracle.diagnosis import UNEXPLAINED
from refppo.oracle.report import Counterexample, Difference, Finding, Report
from refppo.oracle.scripts import faults
from refppo.oracle.scripts.judging.common import (
    at,
    finding,
    probed,
    rollout_steps,
    rounded,
    trained,
    weighted,
)
from refppo.oracle.scripts.record import Moment, Record, Update
from tests.oracle.scripts.judging.paper_records import episode, policy_loss, told, training_on, value_loss


def test_a_number_is_rounded_to_four_digits_whatever_its_size():
    assert [rounded(each) for each in (1.23456, -123456, np.float32(0.00012344))] == [
        1.235,
        -123500,
        1.234e-4,
    ]


def test_a_rounded_zero_has_no_sign():
    assert str(rounded(-0.0)) == "0.0"


def test_a_line_is_given_to_every_finding_and_the_rest_of_the_report_stays():
    report = finding(faults.stale_observation) + finding(faults.asymmetric_clip) + Report(checked=["clip"])
    placed = at("a.py:3", report)
    assert told(placed) == [("stale-observation", "a.py:3", {}), ("asymmetric-clip", "a.py:3", {})]
    assert placed.checked == ["clip"]


def test_a_finding_shows_its_step_and_its_numbers_as_plain_data():
    difference = Difference("ratio", {}, 2, 1)
    moment = Moment(2, 3, 5, truncated=True)
    [found] = finding(faults.stale_observation, "a.py:3", moment, difference, logits=np.arange(2)).findings
    step = {"environment": 2, "episode": 3, "step": 5, "terminated": False, "truncated": True}
    assert (found.kind, found.name, found.place) == ("fault", "stale-observation", "a.py:3")
    assert found.counterexample == Counterexample("What happened", step | {"logits": [0, 1]}, difference)


def test_a_finding_with_no_cause_is_unexplained_in_the_words_given():
    example = Counterexample("What happened", {}, None)
    assert finding(None) == Report([Finding("unexplained", "unexplained", UNEXPLAINED, example)])
    assert finding(None, otherwise="Odd.") == Report([Finding("unexplained", "unexplained", "Odd.", example)])


def test_only_losses_measured_before_the_weights_moved_count_as_probed():
    rows = episode(2)
    update = Update(
        [policy_loss(rows, None), policy_loss(rows, place="a.py:3"), policy_loss(rows, moved=True)]
    )
    assert [loss.place for loss in probed(update)] == ["a.py:3"]


def test_a_sample_has_a_weight_unless_its_advantage_is_zero_or_missing():
    assert weighted(policy_loss(episode(4), [0.25, -0.25, 0, np.nan])).tolist() == [True, True, False, False]


def test_the_trained_observations_are_those_known_ones_with_a_weight_in_either_loss():
    a, b, c, d, e, f = episode(6)
    update = Update(
        [policy_loss([a, d, None, e], [1, -1, 1, 0]), policy_loss([f], moved=True)],
        [value_loss([c, None, b, a], [0, 2, np.nan, 3])],
    )
    assert [*trained(update)] == [c, a, d]


def test_a_rollout_has_every_step_of_its_trained_episodes_and_none_of_an_evaluation():
    long, later_episode, other_environment = episode(5), episode(2, 0, 1, 1), episode(2, 1, 0, 1)
    for step in long[2:]:
        step.rollout = 1
    record = Record(long + later_episode + other_environment, [training_on(long[:1]), training_on(long[3:4])])
    assert [rollout_steps(record, number) for number in (0, 1)] == [long[:2], long[2:]]
