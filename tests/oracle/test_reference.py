"""The oracle's definitions against other libraries' numbers, refppo's core and torch."""

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Normal

import refppo
from refppo.core import losses
from refppo.oracle import reference
from tests.helpers import peer_cases

LOGITS = torch.tensor([[0.5, -1, 2], [1, 3, 0]], dtype=torch.float64)


def close(expected):
    return pytest.approx(np.array(expected), abs=1e-10)


@peer_cases("gae")
def test_gae_is_that_of_the_peers(case):
    arrays = [case[name] for name in ("rewards", "values", "next_values", "terminated", "truncated")]
    assert reference.gae(*arrays, case["gamma"], case["lambda"]) == close(case["advantages"])


@peer_cases("discounted_returns")
def test_discounted_returns_are_those_of_the_peers(case):
    arrays = [case[name] for name in ("rewards", "next_values", "terminated", "truncated", "gamma")]
    assert reference.discounted_returns(*arrays) == close(case["returns"])


@peer_cases("clipped_surrogate")
def test_the_surrogate_and_its_gradient_are_those_of_the_peers(case):
    loss, gradient = reference.policy_loss(
        *(case[name] for name in ("log_probs", "old_log_probs", "advantages", "clip"))
    )
    assert (loss, gradient) == (close(case["loss"]), close(case["grad_log_probs"]))


def test_the_oracle_and_the_core_agree():
    new, old = LOGITS
    advantages = reference.gae(new, old, [3, 0, 7], [0] * 3, [0] * 3, 0.9, 0.8)
    assert advantages == close(refppo.gae(new.numpy(), old.numpy(), 7, 0.9, 0.8))
    assert reference.approximate_kl(new, old) == pytest.approx(losses.approximate_kl(new, old))
    assert reference.policy_loss(new, old, new, 0.2)[0] == pytest.approx(
        float(losses.policy_loss(new, old, new, 0.2))
    )


def test_the_value_loss_is_the_mean_squared_error():
    loss, gradient = reference.value_loss([0, 1], [4, 1])
    assert (loss, gradient.tolist()) == (8, [-4, 0])


def test_standardising_divides_by_n_over_the_unmasked_elements():
    assert reference.standardize([1, 3]) == pytest.approx([-1, 1])
    assert reference.standardize([1, 3, 9], [1, 1, 0])[:2] == pytest.approx([-1, 1])


@pytest.mark.parametrize("mask", [None, torch.tensor([[True, False, True], [True, True, False]])])
def test_the_categorical_is_that_of_torch(mask):
    theirs = Categorical(logits=LOGITS if mask is None else LOGITS.masked_fill(~mask, -np.inf))
    assert reference.categorical_log_prob(LOGITS, [2, 1], mask) == close(
        theirs.log_prob(torch.tensor([2, 1])).tolist()
    )
    assert reference.categorical_entropy(LOGITS, mask) == close(theirs.entropy().tolist())


def test_the_gaussian_is_that_of_torch():
    theirs = Normal(LOGITS, (LOGITS / 4).exp())
    assert reference.gaussian_log_prob(LOGITS, LOGITS / 4, -LOGITS) == close(
        theirs.log_prob(-LOGITS).sum(1).tolist()
    )
    assert reference.gaussian_entropy(LOGITS / 4) == close(theirs.entropy().sum(1).tolist())


def test_masked_tokens_are_passed_over():
    # The last token's advantage is 1 - 2, and the first's is 2 + 0.5 * -1.
    assert reference.token_gae([[0, 0, 1]], [[0, 9, 2]], [[1, 0, 1]], 1, 0.5).tolist() == [[1.5, 0, -1]]
    assert reference.masked_mean([2, 4, 9], [1, 1, 0]) == 3
