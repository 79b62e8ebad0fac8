from dataclasses import replace

import numpy as np
import pytest

from refppo.oracle.report import Report
from refppo.oracle.scripts.judging.rewards import find_rewards
from tests.oracle.scripts.judging.plotted_tables import (
    assert_near,
    changed,
    estimated,
    learnt,
    names,
    plotted,
)

TRUE = np.array([[0], [1.5], [-0.75], [0.5], [2.5], [-1.25], [0], [0]])
SHIFT = np.array([[0.25]] * 7 + [[0]])


def rewards_of(stored, shift=0):
    table = plotted(".rrrrr..")
    table.truth.reward = TRUE
    return find_rewards(table, estimated(learnt(table, rewards=stored + shift), shift=shift))


def test_the_true_rewards_need_no_remark():
    report, numbers, are_sized = rewards_of(TRUE)
    assert (report, are_sized) == (Report(), True)
    assert_near(numbers, TRUE)


def test_rewards_without_their_fractions_are_a_fault():
    whole = np.array([[0], [1], [0], [0], [2], [-1], [0], [0]])
    report, numbers, _ = rewards_of(whole, SHIFT)
    assert names(report) == ["rewards-as-integers"]
    assert report.findings[0].counterexample.inputs == {"reward": 1.5, "stored": 1}
    assert_near(numbers, whole + SHIFT)


@pytest.mark.parametrize(("scale", "stored"), [(1, 1.75), (0.1, 0.4), (3, 4.75)])
def test_one_scale_and_a_shift_are_a_convention(scale, stored):
    report, numbers, are_sized = rewards_of(scale * TRUE, SHIFT)
    assert (names(report), report.fitted, are_sized) == (["rewards-scaled"], {"reward_scale": scale}, True)
    assert report.findings[0].counterexample.inputs == {"reward": 1.5, "stored": stored}
    assert_near(numbers, scale * TRUE + SHIFT)


def test_four_rewards_in_five_settle_the_scale():
    assert rewards_of(changed(3 * TRUE, 2, 9)).report.fitted == {"reward_scale": 3}


def test_the_sizes_are_not_checked_if_the_scale_varies():
    report, numbers, are_sized = rewards_of(TRUE * np.arange(2, 10)[:, None], SHIFT)
    assert (names(report), report.fitted) == (["rewards-scaled"], {})
    assert report.not_checked == [
        "The sizes of the rewards, whose scale varies. Their signs and steps were checked. Use check_rollout."
    ]
    assert are_sized is False
    assert_near(numbers, TRUE + SHIFT)


def test_rewards_that_lost_their_signs_are_no_scalers():
    report, numbers, _ = rewards_of(abs(TRUE), SHIFT)
    assert report == Report()
    assert_near(numbers, TRUE + SHIFT)


def doubled(plot):
    table = plotted(plot)
    return learnt(table, rewards=2 * table.truth.reward)


def test_three_rewards_in_four_settle_nothing():
    table = plotted("rrrr.")
    table = learnt(table, rewards=changed(2 * table.truth.reward, 1, -1))
    assert find_rewards(table, estimated(table)).report == Report()


@pytest.mark.parametrize("plot", ["r...", "rP.P.", "r.r"])
def test_the_scale_is_read_from_paid_steps_inside_an_episode_and_a_rollout(plot):
    table = doubled(plot)
    assert find_rewards(table, estimated(table)).report.fitted == {"reward_scale": 2}


def test_padding_has_no_say_in_the_scale():
    table = doubled("r.r.")
    table = replace(
        table, judged=changed(table.judged, 0, False), advantages=changed(table.advantages, 0, -9)
    )
    assert find_rewards(table, estimated(table)).report.fitted == {"reward_scale": 2}


def test_a_factor_of_a_thousandth_is_a_lost_reward():
    table = replace(plotted("r."), values=np.zeros((2, 1)), advantages=np.array([[0.001], [0]]))
    table.truth.reward = np.array([[1.0], [0]])
    assert find_rewards(table, estimated(table, 0, 0)).report == Report()


def test_an_offset_in_the_values_is_not_taken_for_a_reward():
    table = doubled("r.r.r.")
    table = replace(table, values=table.values + 3, next_values=table.next_values + 3)
    assert find_rewards(table, estimated(table, offsets=3)).report.fitted == {"reward_scale": 2}
