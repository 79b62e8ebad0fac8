import numpy as np
import pytest

from refppo.oracle.files.precision import input_rounding, largest, rounding, tolerances

EPSILON = 2**-23


def test_the_largest_magnitude_leaves_out_what_is_not_finite():
    assert largest([np.array([0.125, -0.5, np.inf]), np.array([0.25, np.nan])]) == 0.5
    assert largest([np.array([np.nan])]) == 0


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ([0.3, -0.7], 0.05),
        ([1.25, -30.17, np.nan, np.inf], 0.005),
        ([0.001234, -123.4], 0.05),  # four significant digits
        ([0.123, 400], 0.5),
        ([0.9, -5, 1], 0.05),  # too few digits to show that the whole numbers were rounded
        ([0.12, 3.4, 400], 0.05),
        ([0.12] * 16 + [400], 0.005),
        ([0.12] * 17 + [400], 5),
        ([0.123457, 0.987653], 5e-7),
        ([0.1234567, 0.9876533], 0),
        ([1 + 2**-10, 3 + 2**-9], 2**-10),  # float16
        ([1 + 2**-11, 3 + 2**-9], 0),
        ([1, -20, 300], 0),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_is_half_the_last_digit_of_the_largest_number(numbers, expected, dtype):
    assert rounding(np.array(numbers, dtype)) == pytest.approx(expected)


def test_rounding_is_judged_by_the_first_ten_thousand_numbers():
    assert rounding(np.array([3.1] * 10_000 + [np.pi])) == pytest.approx(0.05)
    assert rounding(np.array([3.1] * 9_999 + [np.pi])) == 0


@pytest.mark.parametrize(("count", "expected"), [(16, 0), (17, 0.005)])
def test_short_inputs_count_as_rounded_if_more_than_sixteen_differ(count, expected):
    assert input_rounding(np.arange(11, 11 + count).repeat(2) / 100) == pytest.approx(expected)


def test_a_lone_rounded_number_is_allowed_one_unit_of_its_last_digit():
    tight, loose = tolerances(np.array(1.25), [np.array([np.pi])], gain=30, relative=0)
    assert loose - tight == pytest.approx(0.01)


def test_rounded_inputs_loosen_an_output_that_is_not_rounded():
    tight, loose = tolerances(np.array(np.pi), [np.array([3.14])], gain=30, relative=0)
    assert loose - tight == pytest.approx(0.15)


def test_exact_numbers_are_allowed_the_formulas_tolerance_and_float32s_error():
    found = tolerances(np.array([-2.0]), [np.array([5.0])], gain=3, relative=1e-6)
    assert found == pytest.approx([2e-6 + 4 * EPSILON * 3 * 5])


@pytest.mark.parametrize(
    ("rewards", "noise"),
    [([1.0], 0), ([np.pi], 0), ([0.1], 0.0005), ([0.5, 9.9], 0.0005), ([0.125, 100], 0.0005), ([10.1], 0.05)],
)
def test_the_gain_magnifies_only_inputs_that_may_have_been_rounded(rewards, noise):
    tight, loose = tolerances(np.array([1.234]), [np.array(rewards), np.ones(1)], gain=3, relative=0)
    assert loose - tight == pytest.approx(0.001 + 3 * noise)


def test_a_lone_rounded_number_does_not_show_that_short_inputs_were_rounded():
    tight, loose = tolerances(np.array(1.25), [np.array([0.1])], gain=30, relative=0)
    assert loose - tight == pytest.approx(0.01)


def test_inputs_whose_errors_cancel_are_magnified_by_four_whatever_the_gain():
    tight, loose = tolerances(np.array([np.pi]), [np.array([3.14])], 30, 0, [np.array([50.1])])
    assert (tight, loose - tight) == pytest.approx((4 * EPSILON * 30 * 50.1, 30 * 0.005 + 4 * 0.05))
