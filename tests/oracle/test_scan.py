import numpy as np
import pytest

from refppo.oracle.scan import discounted_sum


@pytest.mark.parametrize("steps", [1, 2, 3, 4, 5, 9])
def test_a_discounted_sum_reaches_the_last_term_at_any_length(steps):
    sums = discounted_sum(np.ones(steps, int), np.zeros(steps, bool), 0.5)
    assert sums.tolist() == [2 - 0.5**left for left in reversed(range(steps))]


def test_a_discounted_sum_leaves_its_terms_alone():
    terms = np.ones(2)
    assert (discounted_sum(terms, np.zeros(2, bool), 1).tolist(), terms.tolist()) == ([2, 1], [1, 1])


def test_a_discounted_sum_takes_the_term_at_a_cut_and_none_after_it():
    terms, cuts = np.array([1, 2, 4, 8, 16]), np.array([False, False, True, False, False])
    assert discounted_sum(terms, cuts, 0.5).tolist() == [3, 4, 4, 16, 16]
