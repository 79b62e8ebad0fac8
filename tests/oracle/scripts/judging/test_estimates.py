from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from refppo.oracle.report import Report
from refppo.oracle.scripts.judging.estimates import (
    _is_unit,
    _reward_shift,
    _standardizing_offsets,
    _without_normalizer,
    find_estimates,
)
from refppo.oracle.scripts.judging.recursions import Fit
from tests.oracle.scripts.judging.plotted_tables import (
    DECAY,
    GAMMA,
    PLOTS,
    assert_near,
    changed,
    estimated,
    learnt,
    naive_gae,
    names,
    normalized,
    plotted,
    standardized,
)

NO_RECURSION = (
    "The {} do not follow from GAE's recursion, even on steps inside an episode. Unless the script adds "
    "rewards of its own, look at the direction of its loop, at its signs and indices, and at whether every "
    "array is flattened and shuffled alike."
)


def assert_estimates(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert_near(one, other)


def assert_found(table, expected, *conventions):
    report, estimates = find_estimates(table)
    assert report == Report(report.findings)
    assert names(report) == [*conventions]
    assert_estimates(estimates, expected)


def with_rewards_to_go(table, **changes):
    return replace(table, returns=naive_gae(table, GAMMA, GAMMA, **changes) + table.values)


@pytest.mark.parametrize("shift", [0, [0.25, -0.5], [0, 0.25]])
def test_standardising_is_undone_and_a_shift_of_the_rewards_is_found(shift):
    table = plotted()
    table = learnt(table, rewards=table.truth.reward + shift)
    assert_found(replace(table, advantages=standardized(table.advantages)), estimated(table, shift=shift))


def test_advantages_have_a_recursion_of_their_own_beside_rewards_to_go():
    table = plotted()
    rewards = table.truth.reward + 0.25
    table = with_rewards_to_go(learnt(table, rewards=rewards), rewards=rewards)
    assert_found(replace(table, advantages=standardized(table.advantages)), estimated(table, shift=0.25))


def test_their_own_recursion_is_found_though_each_minibatch_has_its_own_scale():
    table = with_rewards_to_go(learnt(plotted(rollouts=[0, 0])))
    seen = replace(table, advantages=table.advantages * [1, 5], minibatches=table.truth.environment)
    assert_found(seen, estimated(table))


def test_minibatches_of_one_step_are_fitted_by_rollout():
    table = replace(learnt(plotted()), minibatches=np.arange(58).reshape(29, 2))
    assert_found(table, estimated(table))


def test_returns_that_are_too_sparse_for_a_recursion_may_still_be_advantages_plus_values():
    table = learnt(plotted())
    table.returns[::2] = np.nan
    assert_found(table, estimated(table))


@pytest.mark.parametrize("mean", [2, [0, -2]])
def test_a_mean_that_was_taken_from_the_returns_is_put_back(mean):
    table = learnt(plotted())
    seen = replace(table, returns=table.returns - mean, advantages=table.advantages - mean)
    assert_found(seen, estimated(table)._replace(unstandardized=seen.advantages), "standardized-returns")


def test_returns_that_were_standardised_after_the_advantages_are_rebuilt():
    table = learnt(plotted())
    assert_found(
        replace(table, returns=standardized(table.returns)), estimated(table), "standardized-returns"
    )


def in_the_critics_units(table, means, stds):
    """A normaliser's values are the critic's outputs plus mean / std, once everything is divided by std."""
    lift = np.divide(means, stds)
    table = replace(table, values=table.values + lift, next_values=table.next_values + lift)
    return estimated(learnt(table, rewards=table.truth.reward / stds), offsets=-lift)


@pytest.mark.parametrize(
    ("means", "stds", "later_means", "later_stds"),
    [
        ([0, 3], [1, 2], [3, 4], [2, 5]),
        ([-1, 3], [4, 2], [3, 4], [2, 5]),
        ([0, 0], [1, 2], [0, 0], [2, 5]),
        ([0, 3], [1, 2], [0, 3], [1, 2]),
        ([-1, 3], [4, 2], [-1, 3], [4, 2]),
    ],
)
def test_a_value_normaliser_is_undone_whether_or_not_it_moves(means, stds, later_means, later_stds):
    table = normalized(plotted(), means, stds, later_means, later_stds)
    assert_found(table, in_the_critics_units(table, means, stds), "normalized-values")


@pytest.mark.parametrize("slopes", [[0, 0], [-2, -2], [2, 0]])
def test_returns_that_are_constant_or_reversed_are_not_normalised(slopes):
    table = normalized(plotted(), [0, 0], [1, 1], [0, 0], [2, 2])
    report, estimates = find_estimates(
        replace(table, returns=np.take(slopes, table.truth.rollout) * table.returns)
    )
    assert (report.verdict, estimates) == ("unexplained", None)
    assert report.findings[0].message == NO_RECURSION.format("returns")


def test_each_of_three_rollouts_has_its_own_offset():
    means, stds = [0, 3, -8], [1, 2, 4]
    table = normalized(plotted(*PLOTS, PLOTS[0]), means, stds, [3, -8, 1], [2, 4, 7])
    assert_found(table, in_the_critics_units(table, means, stds), "normalized-values")


@given(st.floats(-5, 5), st.floats(0.5, 2), st.floats(-5, 5), st.floats(3, 9), st.integers(0, 2**32 - 1))
def test_any_value_normaliser_is_undone(mean, std, later_mean, later_std, seed):
    table = normalized(plotted(seed=seed), [0, mean], [1, std], later_mean, [later_std, 30])
    assert_estimates(find_estimates(table)[1], in_the_critics_units(table, [0, mean], [1, std]))


def test_no_offset_is_read_from_monte_carlo_returns():
    table = learnt(plotted(), GAMMA, GAMMA)
    estimates = estimated(replace(table, advantages=table.advantages + 1), GAMMA, GAMMA)
    assert not _without_normalizer(table, estimates).value_offsets.any()


def assert_only(table, name):
    report, estimates = find_estimates(table)
    assert (names(report), estimates) == ([name], None)
    return report.findings[0].message


def test_returns_that_equal_the_values_were_built_too_early():
    table = learnt(plotted())
    assert_only(replace(table, returns=changed(table.values, 0)), "returns-from-stale-advantages")


def test_returns_that_never_exceed_the_values_are_not_stale():
    table = learnt(plotted())
    table.returns = np.minimum(table.returns, table.values)
    assert "returns-from-stale-advantages" not in names(find_estimates(table)[0])


def test_returns_in_the_place_of_advantages_are_named():
    table = learnt(plotted())
    assert_only(replace(table, advantages=standardized(table.returns)), "returns-for-advantages")


def test_returns_built_from_standardised_advantages_are_named():
    table = learnt(plotted())
    table.returns = standardized(table.advantages) + table.values
    assert_only(table, "returns-from-standardized-advantages")


def test_advantages_that_happen_to_be_standard_are_no_fault_if_the_returns_have_their_recursion():
    table = plotted(PLOTS[0])
    std = naive_gae(table).std()
    table = replace(table, values=table.values / std, next_values=table.next_values / std)
    table = learnt(table, rewards=table.truth.reward / std)
    table.returns -= table.advantages.mean()
    assert names(find_estimates(table)[0]) == ["standardized-returns"]


def test_advantages_out_of_order_follow_no_recursion():
    table = learnt(plotted())
    table.advantages = table.advantages[::-1]
    assert assert_only(table, "unexplained") == NO_RECURSION.format("advantages")
    table.returns = standardized(table.advantages) + table.values
    assert assert_only(table, "unexplained") == NO_RECURSION.format("advantages")


def test_returns_out_of_order_follow_no_recursion():
    table = learnt(plotted())
    table.returns = table.returns[::-1]
    assert assert_only(table, "unexplained") == NO_RECURSION.format("returns")


@pytest.mark.parametrize(
    ("first", "is_unit"),
    [
        ([-1, -1, 1, 1], True),
        ([-1, 0, 1, np.nan], True),
        ([-0.9995, -0.9995, 1.0005, 1.0005], True),
        ([0, 0, 2, 2], False),
        ([-2, -2, 2, 2], False),
    ],
)
def test_standard_numbers_have_mean_0_and_variance_1_in_the_first_rollout(first, is_unit):
    table = plotted(".....", ".....")
    table.judged[0] = False
    assert _is_unit(np.column_stack([[9, *first], [7] * 5]), table) is is_unit


@pytest.mark.parametrize(
    ("plot", "returns", "shift"),
    [
        ("TTT", [2, 2, 9], 2),
        ("TTTT", [2, 2, 9, 9], 0),
        ("TPL.T", [2, 9, 9, 9, np.nan], 2),
        ("P.", [2, 2], 0),
    ],
)
def test_a_constant_is_a_shift_if_it_is_the_return_of_most_unpaid_terminations(plot, returns, shift):
    table = replace(plotted(plot), returns=np.array([returns], float).T)
    assert_near(_reward_shift(table, Fit(GAMMA, DECAY, np.full_like(table.values, 2))), shift)


def test_a_rollout_with_no_constant_has_no_shift_and_no_say():
    table = replace(plotted("TT", "T."), returns=np.array([[0.0, 9], [0, 9]]))
    fit = Fit(GAMMA, DECAY, np.array([[1e-6, 2]] * 2))
    assert not _reward_shift(table, fit).any()
    table.returns[0, 1] = 2
    assert _reward_shift(table, fit).tolist() == [[0, 2]] * 2


def test_the_offset_of_undiscounted_returns_stays_finite():
    table = learnt(plotted())
    assert_near(_standardizing_offsets(table, Fit(1, 1, np.array([0, 0.5])), 0), [0, 500])


def test_a_constant_that_is_only_the_fits_rounding_is_not_taken_from_the_returns():
    table = learnt(plotted())
    noise = np.array([0, table.tolerance / 4])
    assert not np.any(_standardizing_offsets(table, Fit(1, 0.5, noise), 0))
