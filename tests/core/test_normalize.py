import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor

from refppo.core.normalize import RunningMoments
from tests.core.helpers import near


def moments_of(*batches):
    moments = RunningMoments(len(batches[0][0]))
    for batch in batches:
        moments.update(tensor(batch))
    return moments


def test_before_any_data_normalizing_changes_nothing():
    assert RunningMoments(2).normalize(tensor([[3.0, -4.0]])).tolist() == [[3, -4]]


def test_uneven_batches_give_each_columns_moments_over_all_rows():
    moments = moments_of([[1.0, 0.0]], [[2.0, 0.0], [4.0, 0.0]], [[9.0, 8.0]])
    assert moments.mean.tolist() == near([4, 2])
    assert moments.variance.tolist() == near([(9 + 4 + 0 + 25) / 4, (4 + 4 + 4 + 36) / 4])


@given(st.lists(st.lists(st.floats(-100, 100, width=32), min_size=1, max_size=5), min_size=1, max_size=5))
def test_any_split_into_batches_gives_numpys_moments(batches):
    moments = moments_of(*([[number] for number in batch] for batch in batches))
    numbers = np.concatenate(batches)
    assert [moments.mean.item(), moments.variance.item()] == near([numbers.mean(), numbers.var()], 1e-9)


def test_normalizing_centres_and_scaling_does_not():
    moments = moments_of([[1.0], [5.0]])  # mean 3, deviation 2
    assert moments.normalize(tensor([[7.0]])).item() == near(2)
    assert moments.scale(tensor([[7.0]])).item() == near(3.5)


def test_a_feature_that_never_varied_is_divided_by_the_root_of_epsilon_and_clipped_at_ten():
    scaled = moments_of([[0.0]]).normalize(tensor([[1e-4], [1.0], [-1.0]]))
    assert scaled.tolist() == near([[1], [10], [-10]])
    assert scaled.dtype == torch.float32


def test_rewards_that_differ_little_for_their_size_stay_apart_and_below_the_clip():
    moments = moments_of([[99.0], [101.0]])  # by the deviation alone, both would be clipped to 10
    assert moments.scale(tensor([[99.0], [101.0]])).tolist() == near([[99 / 20], [101 / 20]])


def test_neither_statistics_nor_normalising_round_to_float32_or_change_their_input():
    moments, rows = RunningMoments(1), tensor([[1e9], [1e9 + 2]], dtype=torch.float64)
    moments.update(rows)
    assert moments.normalize(rows).tolist() == near([[-1], [1]])
    assert moments.scale(rows).tolist() == near([[5], [5]])
    assert rows.tolist() == [[1e9], [1e9 + 2]]


def test_statistics_of_narrow_numbers_are_taken_in_float64():
    moments = RunningMoments(1)
    moments.update(tensor([[60_000], [0], [0]], dtype=torch.float16))
    assert (moments.mean.item(), moments.variance.item()) == (20_000, 8e8)
