import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from refppo.oracle.formulas.rounding import if_rounded


def taken(answer, exact, size):
    return if_rounded(np.array(answer), np.array(exact), np.array(size)).tolist()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_numbers_that_were_rounded_to_half_precision_are_taken(dtype):
    exact = [0.1, -9.6932, 700.7]
    answer = torch.tensor(exact).to(dtype).tolist()
    assert taken(answer, exact, np.abs(exact)) == answer != exact


def test_the_last_bit_of_float16_may_be_set_but_none_beyond_it():
    step = float(np.finfo(np.float16).eps)
    assert taken([1 + step], [1], 1) == [1 + step]
    assert taken([1 + step / 2], [1], 1) == [1]


@pytest.mark.parametrize("other", [2.001, np.nan])
def test_one_number_of_another_kind_shows_that_the_rest_are_round_by_chance(other):
    assert taken([1, other], [1.001, 2], 1) == [1.001, 2]


@pytest.mark.parametrize("sign", [1, -1])
def test_an_answer_must_be_off_by_less_than_two_steps_of_bfloat16_at_the_given_size(sign):
    step = 32 * torch.finfo(torch.bfloat16).eps
    exact = [3 + sign * 1.999 * step, 3 + sign * 2 * step]
    assert taken([3, 3], exact, 32) == [3, exact[1]]


def test_each_number_may_have_a_size_of_its_own():
    assert taken([3, 3], [3.1, 3.1], [1, 100]) == [3.1, 3]


@given(st.floats(1e-3, 1e4), st.sampled_from([1, -1]), st.sampled_from([torch.float16, torch.bfloat16]))
def test_any_single_rounding_is_recognised(size, sign, dtype):
    answer = torch.tensor([sign * size]).to(dtype).tolist()
    assert taken(answer, [sign * size], size) == answer
