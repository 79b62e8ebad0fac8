import math
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from refppo.intervals import iqm_interval, mean_interval
from tests.helpers import costly, refuses


def students(values):
    return stats.ttest_1samp(values, 0).confidence_interval(0.95)


def test_the_ends_for_a_mean_are_students_with_two_more_of_the_value_at_that_end():
    values = [0, 9, *[1, 4] * 14]
    expected = students([*values, 0, 0]).low, students([*values, 9, 9]).high
    assert mean_interval(values) == pytest.approx(expected)


def test_a_mean_needs_thirty_values_that_differ_in_nine_decimals():
    assert mean_interval([*range(29)]) is None
    assert mean_interval([5 + 4e-10] + [5] * 29) is None
    assert mean_interval([5 + 1e-9] + [5] * 29) == pytest.approx((5, 5))


def test_without_scipy_the_install_command_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    with refuses("this needs a package that is missing; run: pip install scipy"):
        mean_interval(range(30))


@pytest.mark.parametrize("chance", [0.02, 0.05, 0.1, 0.3, 0.5])
def test_the_intervals_given_for_a_rate_of_losses_hold_it_95_times_in_100(chance):
    chances = {losses: stats.binom.pmf(losses, 50, chance) for losses in range(1, 50)}
    ends = {losses: mean_interval([1] * losses + [0] * (50 - losses)) for losses in chances}
    covered = sum(chances[losses] for losses, (low, high) in ends.items() if low <= chance <= high)
    assert covered / sum(chances.values()) >= 0.95


@pytest.mark.parametrize(("count", "expected"), [(9, None), (10, (0, 9)), (12, (0, 11))])
def test_an_iqm_needs_ten_values_and_up_to_twelve_its_interval_is_their_range(count, expected):
    assert iqm_interval(range(count)[::-1]) == expected


def iqm_of_wins(chance):
    return np.clip(2 * (chance - 0.25), 0, 1)


@pytest.mark.parametrize("wins", [14, 20, 25])
def test_for_wins_and_losses_it_is_the_iqm_at_the_ends_of_the_exact_binomial_interval(wins):
    exact = np.array(stats.binomtest(wins, 40).proportion_ci(0.95, "exact"))
    assert iqm_interval([1] * wins + [0] * (40 - wins)) == pytest.approx(iqm_of_wins(exact), abs=0.01)


def test_its_ends_are_the_250th_from_each_end_of_9999_draws_from_seed_zero():
    wins = np.random.default_rng(0).dirichlet([1] * 55, 9999).cumsum(axis=1)
    # With 27 losses, the low end gives the first 28 shares to them, and the high end the first 27.
    lows, highs = np.sort(iqm_of_wins(1 - wins[:, 27])), np.sort(iqm_of_wins(1 - wins[:, 26]))
    assert iqm_interval([0, 1] * 27) == pytest.approx((lows[249], highs[-250]), abs=1e-12)


@pytest.mark.filterwarnings("error")
def test_a_failed_run_counts_as_the_lowest_and_may_leave_no_interval():
    assert iqm_interval([-math.inf, *range(49)]) == pytest.approx(iqm_interval([0, *range(49)]))
    assert iqm_interval([-math.inf, *range(9)]) is None


VALUES = st.lists(st.integers(-1000, 1000), min_size=30, max_size=40).filter(lambda each: len({*each}) > 1)


@costly
@given(VALUES, st.integers(1, 9), st.integers(-99, 99), st.randoms())
def test_an_interval_holds_its_statistic_and_follows_the_units_and_not_the_order(
    values, scale, shift, random
):
    for interval, statistic in (
        (mean_interval, np.mean(values)),
        (iqm_interval, stats.trim_mean(values, 0.25)),
    ):
        low, high = interval(values)
        assert low - 1e-9 <= statistic <= high + 1e-9
        moved = [scale * value + shift for value in random.sample(values, len(values))]
        assert interval(moved) == pytest.approx((scale * low + shift, scale * high + shift), abs=1e-6)
