import math

import numpy as np
import pytest
import torch
from torch.nn import functional

from refppo.oracle.scripts.record import ValueLoss
from refppo.oracle.scripts.watching.critic import measure_returns, measure_shape
from tests.oracle.scripts.watching.taped_losses import assert_near, doubles, taped

OLD, RETURNS = doubles([1, 2, 4]), doubles([4, 2, 3])


def loss_of(formula, old=OLD):
    """The values are the second of two columns."""
    return taped(lambda outputs: formula(outputs[:, 1]), torch.stack([old + 50, old], dim=1).tolist())


def returns_of(formula):
    loss = loss_of(formula)
    return measure_returns(loss, loss.find_error())


def shape_of(formula, returns, old=OLD):
    loss, seen = loss_of(formula, old), ValueLoss([], np.array(returns, dtype=float))
    measure_shape(loss, loss.find_error(), seen)
    return seen


def test_returns_are_the_targets_even_where_a_value_equals_its_own():
    assert_near(returns_of(lambda values: (RETURNS - values).square().mean()), [4, 2, 3])


def test_returns_are_in_the_order_of_the_networks_rows():
    found = returns_of(lambda values: functional.mse_loss(values.flip(0)[:, None], RETURNS[:, None]))
    assert_near(found, [3, 2, 4])


def test_a_column_of_values_gets_a_row_of_returns_in_order():
    assert_near(returns_of(lambda values: (values[:, None] - RETURNS).square().mean()), [4, 2, 3])


def test_one_target_for_all_is_each_ones_return():
    assert_near(returns_of(lambda values: (values - doubles(7)).square().mean()), [7, 7, 7])


def test_a_sample_without_weight_has_no_return():
    found = returns_of(lambda values: (values - RETURNS).square() @ doubles([0, 1, 1]))
    assert_near(found, [np.nan, 2, 3])


def test_a_value_is_trained_if_it_has_a_gradient_about_a_thousandth_above_where_it_is():
    ceilings = OLD + doubles([0.0009, 0.0011, 1])
    found = returns_of(lambda values: (torch.minimum(values, ceilings) - RETURNS).square().mean())
    assert_near(found, [np.nan, 2, 3])


def test_a_squared_error_is_swept_on_both_sides_from_near_to_far_and_has_no_radius():
    seen = shape_of(lambda values: (values - RETURNS).square().mean(), RETURNS.tolist())
    old, returns = np.tile([2, 4, 1], 32), np.tile([2, 3, 4], 32)  # the smallest error comes first
    distances = [side * 0.013 * 10 ** (4 * step / 15) for step in range(16) for side in (1, -1)]
    values = old + np.repeat(distances, 3)
    assert_near(seen.sweep.inputs, values)
    assert_near(seen.sweep.gradients, 2 * (values - returns))
    assert_near(seen.sweep.targets, returns)
    assert_near(seen.sweep.origins, old)
    assert seen.radius == math.inf


def test_samples_without_a_return_are_no_part_of_the_mean_or_of_the_sweep():
    seen = shape_of(lambda values: (values - RETURNS)[1:].square().mean(), [np.nan, 2, 3])
    assert_near(seen.sweep.targets, np.tile([2, 3], 32))
    assert_near(seen.sweep.gradients, 2 * (seen.sweep.inputs - seen.sweep.targets))
    assert seen.radius == math.inf


def test_nothing_is_swept_if_no_sample_has_a_return():
    seen = shape_of(lambda values: (values - RETURNS).square().mean(), [np.nan] * 3)
    assert (seen.sweep, seen.radius) == (None, math.inf)


@pytest.mark.parametrize(("size", "step"), [(15, 1), (16, 2)])
def test_fewer_than_sixteen_samples_are_swept_evenly_among_the_errors(size, step):
    returns = doubles(range(size))
    seen = shape_of(lambda values: (values - returns).square().mean(), range(size), 0 * returns)
    assert_near(seen.sweep.targets, np.tile(range(0, size, step), 32))


@pytest.mark.parametrize(("below", "above"), [(0.2, 0.21), (0.21, 0.2), (0.005, 0.006)])
def test_the_radius_is_the_least_distance_at_which_a_gradient_stops(below, above):
    low, high = OLD - below, OLD + above
    seen = shape_of(
        lambda values: (values.clamp(low - doubles([0, 1, 2]), high) - RETURNS).square().mean(), [4, 2, 3]
    )
    assert seen.radius == pytest.approx(min(below, above), rel=1e-5)
