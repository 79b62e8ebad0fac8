"""The fast sums against other libraries' numbers, and on paper."""

import numpy as np
import pytest
import torch

from refppo.oracle import fast
from tests.helpers import peer_cases


@peer_cases("gae")
def test_gae_is_that_of_the_peers(case):
    arrays = [case[name] for name in ("rewards", "values", "next_values", "terminated", "truncated")]
    found = fast.gae(*arrays, case["gamma"], case["lambda"])
    assert found == pytest.approx(np.array(case["advantages"]), abs=1e-10)


@peer_cases("discounted_returns")
def test_discounted_returns_are_those_of_the_peers(case):
    arrays = [case[name] for name in ("rewards", "next_values", "terminated", "truncated", "gamma")]
    assert fast.discounted_returns(*arrays) == pytest.approx(np.array(case["returns"]), abs=1e-10)


def test_next_values_may_come_straight_from_a_critic():
    next_values = torch.tensor([9.0, 8.0], requires_grad=True)
    assert fast.discounted_returns([1, 2], next_values, [0, 0], [0, 0], 0.5).tolist() == [4, 6]


def test_masked_tokens_are_passed_over():
    # The last token's advantage is 1 - 2, and the first's is 2 + 0.5 * -1.
    assert fast.token_gae([[0, 0, 1]], [[0, 9, 2]], [[1, 0, 1]], 1, 0.5).tolist() == [[1.5, 0, -1]]
