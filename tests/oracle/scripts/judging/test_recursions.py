from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from refppo.oracle.scripts.judging import recursions
from refppo.oracle.scripts.judging.recursions import (
    fit_advantages,
    fit_returns,
    lines,
    quiet_steps,
    robust_fit,
)
from tests.oracle.scripts.judging.plotted_tables import (
    DECAY,
    GAMMA,
    assert_near,
    changed,
    learnt,
    plotted,
    standardized,
)


def constant_of(outputs):
    return robust_fit(np.ones((len(outputs), 1)), np.array(outputs, float))


def test_an_exact_fit_has_the_coefficients():
    assert_near(robust_fit(np.array([[1.0, 0], [1, 1], [1, 2]]), np.array([3.0, 1, -1])), [3, -2])


def test_a_fit_does_not_lean_on_the_default_cutoff_which_numpy_1_warns_of(monkeypatch):
    lstsq = np.linalg.lstsq
    monkeypatch.setattr(np.linalg, "lstsq", lambda inputs, outputs, rcond: lstsq(inputs, outputs, rcond))
    assert_near(constant_of([5, 5, 5]), [5])


def test_a_fit_survives_eight_outliers_in_twenty_but_not_nine():
    outliers = [-50, 60, -70, 80, -90, 100, -110, 120]
    assert_near(constant_of(outliers + [5] * 12), [5])
    assert constant_of([*outliers, 40] + [5] * 11) is None


@pytest.mark.parametrize("outputs", [[], [5], [5, 5, 9]])
def test_a_fit_needs_more_than_half_of_the_outputs_that_could_refute_it(outputs):
    assert constant_of(outputs) is None


def test_a_fit_may_miss_by_a_ten_thousandth_of_the_largest_output():
    inputs = np.array([[0.0], [1], [1]])
    assert_near(robust_fit(inputs, np.array([0, -1000.09, -999.91])), [-1000])
    assert robust_fit(inputs, np.array([0, -1000.2, -999.8])) is None


def test_quiet_steps_are_unpaid_and_inside_an_episode_and_a_rollout():
    table = plotted(".r.T.L..")
    assert np.flatnonzero(quiet_steps(table, table.values)).tolist() == [0, 2, 4, 6]


def test_a_quiet_step_is_judged_and_has_both_its_values_and_both_its_numbers():
    table = plotted("." * 9)
    series, table.judged = changed(table.values, 7), changed(table.judged, 0, False)
    table.values, table.next_values = changed(table.values, 2), changed(table.next_values, 4)
    assert np.flatnonzero(quiet_steps(table, series)).tolist() == [1, 3, 5]


def test_the_returns_give_the_discounts_and_each_rollouts_constant():
    table = plotted()
    fit = fit_returns(learnt(table, rewards=3 * table.truth.reward + [0.25, -0.5]))
    assert_near(fit[:2], [GAMMA, DECAY])
    assert_near(fit.numbers, [[0.25, -0.5]] * 29)


def test_returns_out_of_order_have_no_fit():
    table = learnt(plotted())
    assert fit_returns(replace(table, returns=table.returns[::-1])) is None


def test_standardised_advantages_give_the_discounts_and_themselves_in_the_critics_units():
    table = plotted()
    table = learnt(table, rewards=table.truth.reward + 0.25)
    fit = fit_advantages(replace(table, advantages=standardized(table.advantages)), table.truth.rollout, 0.25)
    assert_near(fit[:2], [GAMMA, DECAY])
    assert_near(fit.numbers, table.advantages)


def test_a_group_with_fewer_than_three_quiet_steps_is_left_out():
    table = learnt(plotted("............", "....rrrrrrrr", "...rrrrrrrrr", "..rrrrrrrrrr"))
    fit = fit_advantages(table, table.truth.rollout, 0)
    assert_near(fit.numbers, changed(table.advantages, np.s_[:, 3]))


def test_advantages_with_no_group_large_enough_have_no_fit():
    table = learnt(plotted())
    assert fit_advantages(table, np.arange(58).reshape(29, 2), 0) is None


def test_advantages_out_of_order_have_no_fit():
    table = learnt(plotted())
    assert fit_advantages(replace(table, advantages=table.advantages[::-1]), table.truth.rollout, 0) is None


def test_groups_that_decay_differently_have_no_fit():
    table = learnt(plotted(), GAMMA, np.array([0.2, 0.8]))
    assert fit_advantages(table, table.truth.rollout, 0) is None


def test_the_limit_on_groups_may_be_reached(monkeypatch):
    monkeypatch.setattr(recursions, "MOST_GROUPS", 2)
    table = learnt(plotted())
    assert_near(fit_advantages(table, table.truth.rollout, 0).gamma, GAMMA)


def test_more_than_256_groups_are_not_fitted():
    table = learnt(plotted(*["....."] * 257))
    assert fit_advantages(table, table.truth.rollout, 0) is None


def test_each_group_has_a_line_through_its_known_points():
    xs = np.array([0, 1, 2, np.nan, 0, 1, 2, 3])
    ys = np.array([1, 3, 5, 9, 4, 3, 2, np.nan])
    assert_near(lines(xs, ys, np.repeat([4, 7], 4)), [[2, 1], [-1, 4]])


def test_a_group_with_two_different_points_has_no_say():
    xs, ys = np.array([0.0, 1, 1, 0, 1, 2]), np.array([0.0, 5, 9, 1, 3, 5])
    assert_near(lines(xs, ys, np.repeat([0, 1], 3)), [[2, 1]])


@pytest.mark.parametrize(("bend", "count"), [(0.12, 2), (0.24, 0)])
def test_there_are_no_lines_if_one_misses_by_a_ten_thousandth_of_its_largest_point(bend, count):
    # The line misses the middle one of three points by two thirds of the bend, and the others by one third.
    xs, ys = np.array([0.0, 1, 2] * 2), np.array([1, 3, 5, 0, bend - 500, -1000])
    assert len(lines(xs, ys, np.repeat([0, 1], 3))) == count


@given(st.floats(0.1, 1), st.floats(0, 1), st.floats(0.01, 100), st.integers(0, 2**32 - 1))
def test_both_recursions_give_back_any_discounts_at_any_scale_of_reward(gamma, gae_lambda, scale, seed):
    table = plotted(seed=seed)
    table = learnt(table, gamma, gamma * gae_lambda, rewards=scale * table.truth.reward)
    assert fit_returns(table)[:2] == pytest.approx((gamma, gamma * gae_lambda), abs=1e-6)
    fit = fit_advantages(replace(table, advantages=standardized(table.advantages)), table.truth.rollout, 0)
    assert fit[:2] == pytest.approx((gamma, gamma * gae_lambda), abs=1e-6)
