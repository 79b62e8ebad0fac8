import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from refppo.core.returns import discounted_returns, gae
from tests.helpers import peer_cases, refuses

numbers = st.floats(-10, 10)
fractions = st.floats(0, 1)
steps = st.lists(st.tuples(numbers, numbers), min_size=1, max_size=20).map(lambda pairs: np.array(pairs).T)


def test_a_return_is_the_reward_plus_the_discounted_next_return():
    # 4 + 16/2 = 12, 2 + 12/2 = 8, 1 + 8/2 = 5
    assert discounted_returns([1, 2, 4], bootstrap=16, gamma=0.5).tolist() == [5, 8, 12]


def test_returns_default_to_no_bootstrap_and_gamma_099():
    assert discounted_returns([0, 1]).tolist() == [0.99, 1]


def test_an_advantage_is_the_td_error_plus_the_decayed_next_advantage():
    # errors: 1 + 4/2 - 2 = 1, 2 + 8/2 - 4 = 2, 3 + 18/2 - 8 = 4; each step back decays by 1/8
    advantages = gae([1, 2, 3], [2, 4, 8], bootstrap=18, gamma=0.5, gae_lambda=0.25)
    assert advantages.tolist() == [1 + 2.5 / 8, 2 + 4 / 8, 4]


def test_gae_defaults_to_no_bootstrap_gamma_099_and_lambda_095():
    assert_allclose(gae([0, 3], [0, 2]), [0.99 * 2 + 0.99 * 0.95 * 1, 1], rtol=1e-15)


@pytest.mark.parametrize(("fraction", "expected"), [(0, [1, 2]), (1, [7, 6])])
def test_gamma_and_lambda_may_be_0_or_1(fraction, expected):
    assert discounted_returns([1, 2], 4, fraction).tolist() == expected
    assert gae([1, 2], [0, 0], 4, fraction, fraction).tolist() == expected


def test_float32_input_is_summed_in_float64():
    # 2**24 + 1 is the first whole number that float32 cannot hold.
    rewards, zeros, one = np.float32([1, 2**24]), np.float32([0, 0]), np.float32(1)
    assert discounted_returns(rewards, zeros[0], one).tolist() == [2**24 + 1, 2**24]
    assert gae(rewards, np.float32([0, -1]), zeros[0], one, one).tolist() == [2**24 + 1, 2**24 + 1]
    assert gae(np.float32([0, 0]), np.float32([0, 3]), 0, 0.1, 0)[0] == 0.1 * 3
    assert gae(np.float32([2**24]), np.float32([-1])).tolist() == [2**24 + 1]


def test_an_empty_chunk_gives_an_empty_float64_array():
    for result in (discounted_returns([]), gae([], [])):
        assert (result.shape, result.dtype) == ((0,), np.float64)


def test_the_inputs_are_left_as_they_were():
    rewards, values = np.array([1.0, 2.0]), np.array([3.0, 4.0])
    gae(rewards, values, 5)
    discounted_returns(rewards, 5)
    assert (rewards.tolist(), values.tolist()) == ([1, 2], [3, 4])


@pytest.mark.parametrize("bad", [-0.1, 1.1, float("nan")])
def test_gamma_or_lambda_outside_0_to_1_is_refused(bad):
    with refuses(f"gamma is {bad}; it must be from 0 to 1"):
        discounted_returns([1], gamma=bad)
    with refuses(f"gamma is {bad}; it must be from 0 to 1"):
        gae([1], [1], gamma=bad)
    with refuses(f"gae_lambda is {bad}; it must be from 0 to 1"):
        gae([1], [1], gae_lambda=bad)


def test_a_column_is_refused_because_it_would_broadcast():
    remedy = "has shape (2, 1); give one number for each step of one chunk"
    with refuses(f"rewards {remedy}"):
        discounted_returns([[1], [2]])
    with refuses(f"rewards {remedy}"):
        gae([[1], [2]], [1, 2])
    with refuses(f"values {remedy}"):
        gae([1, 2], [[1], [2]])


def test_a_value_too_many_is_refused():
    remedy = "give one value for each step, and the last observation's value as bootstrap"
    with refuses(f"there are 2 rewards but 3 values; {remedy}"):
        gae([1, 2], [1, 2, 3])


@given(steps, numbers, fractions)
def test_lambda_0_gives_the_td_error(steps, bootstrap, gamma):
    rewards, values = steps
    errors = rewards + gamma * np.array([*values[1:], bootstrap]) - values
    assert_allclose(gae(rewards, values, bootstrap, gamma, 0), errors, atol=1e-12)


@given(steps, numbers, fractions)
def test_lambda_1_gives_the_discounted_return_minus_the_value(steps, bootstrap, gamma):
    rewards, values = steps
    expected = discounted_returns(rewards, bootstrap, gamma) - values
    assert_allclose(gae(rewards, values, bootstrap, gamma, 1), expected, atol=1e-11)


def chunks(case):
    """Cut a [T, N] grid at every episode's end: the place of each chunk, and its bootstrap."""
    terminated = np.array(case["terminated"])
    ends = terminated | np.array(case["truncated"])
    ends[-1] = True
    for column in range(ends.shape[1]):
        start = 0
        for last in np.flatnonzero(ends[:, column]):
            bootstrap = 0 if terminated[last, column] else case["next_values"][last][column]
            yield (slice(start, last + 1), column), bootstrap
            start = last + 1


@peer_cases("discounted_returns")
def test_returns_agree_with_other_libraries(case):
    for place, bootstrap in chunks(case):
        returns = discounted_returns(np.array(case["rewards"])[place], bootstrap, case["gamma"])
        assert_allclose(returns, np.array(case["returns"])[place], rtol=0, atol=1e-12)


@peer_cases("gae")
def test_gae_agrees_with_other_libraries(case):
    for place, bootstrap in chunks(case):
        rewards, values, expected = (
            np.array(case[key])[place] for key in ("rewards", "values", "advantages")
        )
        advantages = gae(rewards, values, bootstrap, case["gamma"], case["lambda"])
        assert_allclose(advantages, expected, rtol=0, atol=1e-11)
