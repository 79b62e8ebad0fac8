import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from refppo import Config
from refppo.core.scaling import RewardMoments
from refppo.core.signals import Ledger
from tests.core.helpers import chunk, near
from tests.core.test_signals import pay


def with_units(*units):
    moments = RewardMoments(len(units))
    moments.count += 10**6
    moments.variance = torch.tensor(units, dtype=torch.float64).square()
    return moments


def meet(moments, steps, size=1.0):
    """Steps whose rewards are their own sums, and have a standard deviation of `size`."""
    rewards = np.tile([[-size], [size]], (steps // 2, len(moments.doubt)))
    moments.forget_outliers(rewards, rewards, [0] * len(moments.doubt))
    return moments.reward_unit().tolist()


@pytest.mark.parametrize(("unit", "steps"), [(10.001, 4096), (100.01, 2048), (1.001e16, 256)])
def test_a_scale_is_given_up_the_sooner_the_further_it_is_too_large(unit, steps):
    moments = with_units(unit)
    assert meet(moments, steps - 2) == pytest.approx([unit])
    assert meet(moments, 2) == near([1])
    assert (moments.count, moments.doubt) == (2, 0)


def test_a_scale_of_just_ten_times_counts_and_just_the_patience_is_enough():
    moments = with_units(1e11)
    assert meet(moments, 4096, 1e10) == [1e10]


def test_a_scale_that_is_less_than_ten_times_too_large_is_kept_for_its_signal_alone():
    moments = with_units(9.99, 100)
    moments.mean += 1
    assert meet(moments, 10_000) == near([9.99, 1])
    assert moments.mean.tolist() == [1, 0]


def test_rewards_that_fit_the_scale_clear_the_doubt_and_rewards_of_0_leave_it():
    cleared, left = with_units(100.01), with_units(100.01)
    for moments, size in [(cleared, 50), (left, 0)]:
        meet(moments, 2044)
        assert meet(moments, 10_000, size) == near([100.01])
    assert cleared.doubt == 0
    assert (meet(cleared, 2044), meet(left, 4)) == (near([100.01]), near([1]))


def test_a_sum_that_these_rewards_cannot_reach_is_taken_for_an_echo():
    moments = with_units(1e100, 1e100)
    rewards, sums = np.tile([[-2.0], [1.0]], (50, 2)), np.tile([[-8.0], [8.0]], (50, 2))
    moments.forget_outliers(rewards, sums, [0.75, 0.74])  # whose sums stay within 8 and 7.7
    assert moments.reward_unit().tolist() == near([8, 1.5])


def scaled_after(huge, rollouts, steps):
    """The size of the last scaled reward, in one long episode of ±1 whose first reward is `huge`."""
    ledger, rewards = Ledger(Config(gamma=0.5), []), np.resize([1.0, -1.0], rollouts * steps)
    rewards[0] = huge
    for start in range(0, len(rewards), steps):
        scaled, _ = pay(ledger, chunk(rewards[start : start + steps], t_started=start))
    return abs(scaled[-1, 0])


@pytest.mark.parametrize("huge", [1e300, -1e300])
def test_even_the_largest_reward_does_not_silence_those_of_later_rollouts(huge):
    assert 0.5 < scaled_after(huge, 3, 50) < 2


def test_the_scale_is_that_of_rewards_of_at_most_1e100():
    scaled, _ = pay(Ledger(Config(gamma=0), []), chunk([-2e100, 3e100]))
    assert scaled[:, 0].tolist() == near([-2, 3])


def test_the_running_sums_start_afresh_with_the_scale():
    ledger = Ledger(Config(gamma=0.99), [])
    pay(ledger, chunk([1e300]))
    pay(ledger, chunk([1] * 50, t_started=1))
    assert ledger.accounts["a", 51][1] == [0]


@given(st.floats(1e12, 1e308), st.sampled_from([-1, 1]))
def test_after_any_huge_reward_the_scale_comes_back_to_within_ten_times(size, sign):
    assert scaled_after(sign * size, 3, 400) > scaled_after(1, 1, 400) / 10


def test_each_signal_is_judged_by_its_own_rewards():
    moments, rewards = with_units(1e50, 1e50), np.tile([[-1.0, 0], [1.0, 0]], (50, 1))
    assert moments.forget_outliers(rewards, rewards, [0, 0]) == [0]
