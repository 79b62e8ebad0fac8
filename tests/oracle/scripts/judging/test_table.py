from dataclasses import replace

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from refppo.oracle.report import Counterexample, Difference
from refppo.oracle.scripts.judging.table import make_table
from refppo.oracle.scripts.record import Moment, PolicyLoss, Record, Update, ValueLoss
from tests.oracle.scripts.judging.plotted_tables import changed, plotted


def episode(plot, number=0, environment=0, rollout=0):
    """A moment for each step, and one for the last observation."""
    moments = [Moment(environment, number, step) for step in range(len(plot) + 1)]
    for letter, moment, following in zip(plot, moments, moments[1:]):
        moment.rollout, moment.following, moment.reward = rollout, following, 0.5 * (letter == "r")
        moment.terminated, moment.truncated = letter == "T", letter == "L"
    return moments


def policy(rows, slopes):
    return PolicyLoss(rows, np.zeros((len(rows), 2)), np.zeros(len(rows)), advantages=np.array(slopes))


def valued(moments):
    """Each is trained on, and has its place in the list plus 10 for a value."""
    values = [(each, 10.0 + place) for place, each in enumerate(moments)]
    return Update(value=[ValueLoss(moments, np.ones(len(moments)))], values=values)


def column(moments, update=None):
    table = make_table(Record(moments, [update or valued(moments)]))
    grids = vars(table) | vars(table.truth)
    return {name: each[:, 0].tolist() for name, each in grids.items() if isinstance(each, np.ndarray)}


def test_there_is_no_table_without_a_step_that_was_trained_on():
    assert make_table(Record(episode(".."), [Update()])) is None


def test_one_step_makes_a_table():
    assert column(episode("r"))["reward"] == [0.5]


def test_each_environment_has_a_column_for_each_rollout_and_they_end_level():
    first, other, later = episode(".r."), episode(".T", environment=1), episode("L", 1, rollout=1)
    table = make_table(Record(other + first + later, [valued(first + other), valued(later)]))
    assert table.judged.T.tolist() == [[True] * 3, [False, False, True], [False, True, True]]
    assert {name: each[table.judged].tolist() for name, each in vars(table.truth).items()} == {
        "environment": [0, 0, 1, 0, 0, 1],
        "episode": [0, 0, 0, 0, 1, 0],
        "step": [0, 1, 0, 2, 0, 1],
        "rollout": [0, 0, 0, 0, 1, 0],
        "reward": [0, 0.5, 0, 0, 0, 0],
        "terminated": [False] * 5 + [True],
        "truncated": [False] * 4 + [True, False],
    }
    assert table.values[table.judged].tolist() == [10, 11, 14, 12, 10, 15]


def test_after_an_end_the_later_value_is_that_of_the_reset():
    found = column(episode(".T") + episode(".L", 1) + episode("..", 2))
    assert found["values"] == [10, 11, 13, 14, 16, 17]
    assert found["next_values"] == [11, 12, 14, 15, 17, 18]
    assert found["later_values"] == [11, 13, 14, 16, 17, 18]


def test_what_was_not_seen_is_nan():
    moments = episode(".T") + episode(".", 1)
    update = Update(value=[ValueLoss([moments[0]], np.array([2.0]))])
    table = make_table(Record(moments, [update]))
    assert np.isnan([table.values, table.next_values, table.later_values, table.advantages]).all()
    assert_array_equal(table.returns, [[2], [nan]])
    assert table.minibatches.tolist() == [[0], [0]]


def test_a_script_that_steps_past_an_end_is_judged_on_the_steps_that_it_took():
    found = column(episode("TLT") + episode(".", 1))
    assert found["terminated"] == [False, False, True, False]
    assert found["truncated"] == [False] * 4


def test_a_reset_with_no_flag_is_a_time_limit_unless_it_starts_the_next_rollout():
    moments = episode("..") + episode("..", 1) + episode("..", 2, rollout=1)
    assert column(moments)["truncated"] == [False, True, False, False]


def test_a_value_asked_straight_after_a_step_is_its_next_value_except_at_an_end():
    moments = episode("..T") + episode("L", 1)
    update = replace(valued(moments), next_values={moments[0]: 5, moments[2]: 6, moments[4]: 7})
    assert column(moments, update)["next_values"] == [5, 12, 13, 15]


def test_the_first_value_and_the_first_return_of_a_step_count():
    first, second, _ = moments = episode("..")
    losses = [ValueLoss([second], np.array([3.0])), ValueLoss([second, first], np.array([4.0, 5]))]
    found = column(moments, Update(value=losses, values=[(first, 1), (second, 2), (first, 9)]))
    assert (found["values"], found["returns"]) == ([1, 2], [5, 3])


def test_the_values_of_unknown_rows_are_kept_by_rollout():
    moments = episode("..")
    update = valued(moments)
    update.values += [(None, 3), (None, 4)]
    table = make_table(Record(moments, [update, Update(values=[(None, 5)])]))
    assert [each.tolist() for each in table.strays] == [[3, 4], [5]]


def test_an_advantage_is_its_first_slope_times_the_samples_of_the_mean_and_the_passes():
    a, b, c, filler = moments = episode("...")
    # A row counts in the mean if it has a gradient, or is trained on by the critic.
    losses = [policy([a, None, b, filler, None], [0.5, 1, 0, 0, 0]), policy([c, a], [-2, 7])]
    update = Update(losses, [ValueLoss([b], np.ones(1))])
    table = make_table(Record(moments, [update], passes_per_step=5))
    assert table.advantages.tolist() == [[5 * 3 * 0.5], [0], [5 * 2 * -2]]


def test_a_step_that_is_masked_out_of_every_loss_has_no_advantage():
    moments = episode("..")
    assert_array_equal(column(moments, Update([policy(moments[:2], [3, 0])]))["advantages"], [3, nan])


def test_minibatches_are_numbered_in_turn_across_the_updates():
    rollouts = [episode("...", number, rollout=number) for number in range(2)]
    updates = [Update([policy([step], [1]) for step in moments[:3]]) for moments in rollouts]
    table = make_table(Record(rollouts[0] + rollouts[1], updates))
    assert table.minibatches.tolist() == [[0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize(("values", "returns"), [([-30, nan], [2, 1]), ([2, 1], [nan, -30])])
def test_the_tolerance_is_a_ten_thousandth_of_the_largest_value_or_return(values, returns):
    assert replace(plotted(".."), values=values, returns=returns).tolerance == pytest.approx(0.003)


def test_either_flag_ends_an_episode():
    assert plotted(".TLB").done.ravel().tolist() == [False, True, True, True]


def contrasted(plot, next_value):
    table, numbers = plotted(plot), np.array([[1.0], [2], [3]])
    table.next_values = changed(table.next_values, 1, next_value)
    return table.contrast("returns", numbers == 2, numbers, -numbers, values=10 * numbers)


STEP = {"environment": 0, "episode": 0, "step": 1, "terminated": False, "truncated": False, "values": 20}
DIFFERENCE = Difference("returns", {}, 2, -2)


def test_a_contrast_shows_the_next_value():
    assert contrasted("...", 7) == Counterexample("What happened", STEP | {"next_values": 7}, DIFFERENCE)


def test_a_termination_needs_no_next_value_for_a_contrast():
    assert contrasted(".T.", nan) == Counterexample("What happened", STEP | {"terminated": True}, DIFFERENCE)


def test_nothing_is_expected_of_a_step_whose_next_value_was_never_asked_for():
    title = "What happened (the critic never evaluated the next observation)"
    assert contrasted(".L.", nan) == Counterexample(title, STEP | {"truncated": True, "returns": 2}, None)
