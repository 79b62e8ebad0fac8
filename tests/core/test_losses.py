import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor

from refppo.core import losses
from tests.core.helpers import near
from tests.helpers import peer_cases


@pytest.mark.parametrize(
    ("ratio", "advantage", "objective", "slope"),
    [
        (1.1, 2, 2.2, 2.2),  # inside the clip, the objective is ratio * advantage
        (1.5, 2, 2.4, 0),  # a good action made much likelier gains no more
        (0.5, 2, 1.0, 1),  # a good action made less likely loses in full
        (0.5, -2, -1.6, 0),  # a bad action made much less likely gains no more
        (1.5, -2, -3.0, -3),  # a bad action made likelier loses in full
    ],
)
def test_the_clip_limits_gains_but_not_losses(ratio, advantage, objective, slope):
    log_prob = tensor([0.2 * ratio]).log().requires_grad_()
    loss = losses.policy_loss(log_prob, tensor([0.2]).log(), tensor([advantage]), clip_range=0.2)
    loss.backward()
    assert [-loss.item(), -log_prob.grad.item()] == near([objective, slope])


@peer_cases("clipped_surrogate")
def test_the_surrogate_and_its_gradient_are_those_of_rlax(case):
    names = ("log_probs", "old_log_probs", "advantages")
    log_probs, old_log_probs, advantages = (tensor(case[name], dtype=torch.float64) for name in names)
    loss = losses.policy_loss(log_probs.requires_grad_(), old_log_probs, advantages, case["clip"])
    loss.backward()
    assert [loss.item(), *log_probs.grad.tolist()] == near([case["loss"], *case["grad_log_probs"]], 1e-12)


@given(st.floats(-3, 3), st.floats(-10, 10), st.floats(0.01, 0.9))
def test_the_surrogate_never_promises_more_than_the_unclipped_objective(log_ratio, advantage, clip_range):
    loss = losses.policy_loss(tensor([log_ratio]), torch.zeros(1), tensor([advantage]), clip_range)
    assert -loss.item() <= math.exp(log_ratio) * advantage + 1e-4


def test_the_plain_value_loss_is_the_mean_squared_error_however_large():
    values = tensor([1.0, 30.0], requires_grad=True)
    loss = losses.value_loss(values, tensor([9.0, 9.0]), tensor([3.0, 10.0]), None)
    loss.backward()
    assert loss.item() == (2**2 + 20**2) / 2
    assert values.grad.tolist() == [-2, 20]


@pytest.mark.parametrize(
    ("value", "target", "expected", "slope"),
    [
        (5.5, 9, 3.5**2, -7),  # within 1 of the old value, 5
        (8.0, 9, (6 - 9) ** 2, 0),  # far towards the target: only 1 of the move counts
        (2.0, 1, (4 - 1) ** 2, 0),  # the same, downwards
        (2.0, 9, 7**2, -14),  # far away from it: the whole error counts
    ],
)
def test_the_clipped_value_loss_is_the_worse_of_the_two(value, target, expected, slope):
    values = tensor([value], requires_grad=True)
    loss = losses.value_loss(values, tensor([5.0]), tensor([target]), 1)
    loss.backward()
    assert (loss.item(), values.grad.item()) == (expected, slope)


def test_standardizing_divides_by_the_sample_deviation():
    assert losses.standardize(tensor([1.0, 3.0])).tolist() == near([-(0.5**0.5), 0.5**0.5])


def test_a_spread_as_small_as_the_epsilon_is_scaled_to_a_half():
    assert losses.standardize(tensor([-1e-8, 0, 1e-8])).tolist() == near([-0.5, 0, 0.5])


def test_equal_advantages_become_zero_and_a_single_one_is_left_alone():
    assert losses.standardize(tensor([3.0, 3.0])).tolist() == [0, 0]
    assert losses.standardize(tensor([3.0])).tolist() == [3]


def test_the_kl_estimate_does_not_cancel_when_moves_go_both_ways():
    # The ratios are 2 and 1/2. Their logs cancel, which leaves the mean of ratio - 1.
    assert losses.approximate_kl(tensor([0.4, 0.2]).log(), tensor([0.2, 0.4]).log()) == near((1 - 0.5) / 2)
    assert losses.approximate_kl(tensor([0.4]).log(), tensor([0.2]).log()) == near(1 - math.log(2))


def test_the_clip_fraction_counts_ratios_outside_on_either_side():
    old = tensor([0.5] * 4)
    assert losses.clip_fraction((old * tensor([0.7, 0.9, 1.1, 1.3])).log(), old.log(), 0.2) == 0.5


def test_a_ratio_on_the_boundary_is_not_clipped():
    assert losses.clip_fraction(torch.zeros(1), torch.zeros(1), 0) == 0


@pytest.mark.parametrize(("values", "share"), [([1, 5], 1), ([7, 7], 0), ([2, 4], 0.75), ([5, 1], -3)])
def test_explained_variance_is_one_for_a_perfect_critic_and_zero_for_a_constant(values, share):
    assert losses.explained_variance(tensor(values).float(), tensor([1.0, 5.0])) == share


@pytest.mark.parametrize("returns", [[2.0], [2.0, 2.0]])
def test_returns_that_do_not_vary_leave_nothing_to_explain(returns):
    assert losses.explained_variance(torch.zeros(len(returns)), tensor(returns)) is None


def test_a_value_clip_that_is_not_pessimistic_ignores_a_larger_plain_error():
    value, old_value, target = torch.tensor([[3.0], [0.0], [-1.0]])
    assert losses.value_loss(value, old_value, target, 1) == 4**2
    assert losses.value_loss(value, old_value, target, 1, pessimistic=False) == 2**2
