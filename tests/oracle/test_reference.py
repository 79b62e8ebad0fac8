"""The oracle's definitions against other libraries' numbers, refppo's core and torch."""

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Normal

import refppo
from refppo.core import losses
from refppo.oracle import InputError, fast, reference
from tests.helpers import peer_cases, refuses

LOGITS = torch.tensor([[0.5, -1, 2], [1, 3, 0]], dtype=torch.float64)


def close(expected):
    return pytest.approx(np.array(expected), abs=1e-10)


@peer_cases("gae")
def test_gae_is_that_of_the_peers(case):
    arrays = [case[name] for name in ("rewards", "values", "next_values", "terminated", "truncated")]
    assert reference.naive_gae(*arrays, case["gamma"], case["lambda"]) == close(case["advantages"])


@peer_cases("discounted_returns")
def test_discounted_returns_are_those_of_the_peers(case):
    arrays = [case[name] for name in ("rewards", "next_values", "terminated", "truncated", "gamma")]
    assert reference.naive_discounted_returns(*arrays) == close(case["returns"])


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
    # In the first row the deltas are 0.5 * 2 - 0.75, 0.5 * 3 - 2 and 1 - 3, and they fade by 0.25 a token.
    rewards, values = (
        [[0, 0, 7, 1], [1, 1, 1, 1], [7, 7, 5, 7]],
        [[0.75, 2, 9, 3], [2, 2, 2, 2], [9, 9, 2, 9]],
    )
    found = reference.naive_token_gae(rewards, values, [[1, 1, 0, 1], [0, 0, 0, 0], [0, 0, 1, 0]], 0.5, 0.5)
    assert found.tolist() == [[0, -1, 0, -2], [0, 0, 0, 0], [0, 0, 3, 0]]
    assert reference.masked_mean([2, 4, 9], [1, 1, 0]) == 3


def test_gamma_discounts_a_tokens_next_value_and_lambda_only_the_sum():
    # The deltas are 0.5 * 4 and 12 - 4, and the second counts 0.5 * 0.25 times for the first token.
    assert reference.naive_token_gae([[0, 12]], [[0, 4]], [[1, 1]], 0.5, 0.25).tolist() == [[3, 8]]


def test_each_environment_has_its_own_episodes():
    # The deltas are [[1, 1], [3, 3]], and only the second environment meets a time limit.
    arrays = [[1, 1], [3, 3]], [[1, 1], [2, 2]], [[2, 2], [4, 4]], [[0, 0], [0, 0]], [[0, 1], [0, 0]]
    assert reference.naive_gae(*arrays, 0.5, 0.5).tolist() == [[1.75, 1], [3, 3]]


def test_the_next_value_of_a_termination_may_be_anything():
    assert reference.naive_gae([3], [1], [np.nan], [1], [0], 0.5, 0.5).tolist() == [2]
    assert reference.naive_discounted_returns([3], [np.nan], [1], [0], 0.5).tolist() == [3]


def test_the_sums_that_users_call_are_the_fast_ones():
    for name in ("gae", "discounted_returns", "token_gae"):
        assert getattr(reference, name) is getattr(fast, name)


def test_standardising_adds_1e_minus_8_to_the_standard_deviation():
    assert reference.standardize([-1e-8, 1e-8]) == close([-0.5, 0.5])


def test_an_illegal_action_has_no_probability():
    assert reference.categorical_log_prob([[1, 2, 3]], [2], [[1, 1, 0]]).tolist() == [-np.inf]


def test_a_logit_of_minus_infinity_adds_no_entropy_and_large_ones_do_not_overflow():
    assert reference.categorical_entropy([[1000, -np.inf, 1000]]) == close([np.log(2)])


ROW, COLUMN = [1, 0], [[1], [0]]


@pytest.mark.parametrize(
    ("name", "arrays", "settings"),
    [
        *[(name, [ROW, COLUMN, 0, 0, 0], [0.5, 0.5]) for name in ("gae", "naive_gae")],
        *[(name, [ROW, 0, COLUMN, 0], [0.5]) for name in ("discounted_returns", "naive_discounted_returns")],
        *[(name, [ROW, 0, COLUMN], [0.5, 0.5]) for name in ("token_gae", "naive_token_gae")],
        *[
            (name, [ROW, COLUMN], [])
            for name in ("standardize", "value_loss", "approximate_kl", "masked_mean")
        ],
        ("policy_loss", [ROW, 0, COLUMN], [0.2]),
        ("categorical_log_prob", [LOGITS, COLUMN], []),
        ("gaussian_log_prob", [ROW, 0, COLUMN], []),
    ],
)
def test_a_column_is_never_broadcast_against_a_row(name, arrays, settings):
    with refuses("the arrays have the shapes [[2], [2, 1]]; give them all the same shape", InputError):
        getattr(reference, name)(*arrays, *settings)


@pytest.mark.parametrize("returns", [reference.discounted_returns, reference.naive_discounted_returns])
def test_one_number_stands_for_every_step(returns):
    assert returns([1, 2], 8, False, False, 0.5).tolist() == [1 + 2 / 2 + 8 / 4, 2 + 8 / 2]
