import numpy as np
import pytest
from gymnasium import spaces

from refppo.episode.spaces import example, may_hold_tuples, one_hot
from tests.episode.helpers import plain, refused

NESTED = spaces.Dict(
    {"image": spaces.Box(0, 9, (2, 3), np.uint8), "pair": spaces.Tuple([spaces.Discrete(3, start=5)])}
)


def test_an_example_has_the_nesting_shapes_and_dtypes_of_its_space():
    item = example(NESTED)
    assert plain(item) == {"image": [[0, 0, 0], [0, 0, 0]], "pair": (5,)}
    assert item["image"].dtype == np.uint8


def test_a_space_without_a_shape_has_a_scalar_example():
    assert example(spaces.Text(4)).shape == ()


@pytest.mark.parametrize(
    ("space", "value", "vector"),
    [
        (spaces.Discrete(3), 0, [1, 0, 0]),
        (spaces.Discrete(3, start=-1), 1, [0, 0, 1]),
        (spaces.MultiDiscrete([2, 3]), [1, 0], [0, 1, 1, 0, 0]),
        (spaces.MultiDiscrete([[2], [3]], start=[[1], [5]]), np.array([[1], [7]]), [1, 0, 0, 0, 1]),
    ],
)
def test_the_hot_place_is_the_value_less_the_start(space, value, vector):
    encoded = one_hot(space, value)
    assert (encoded.tolist(), encoded.dtype) == (vector, np.float32)


def test_only_the_discrete_parts_of_a_nested_item_are_encoded():
    assert plain(one_hot(NESTED, {"image": 4, "pair": (6,)})) == {"image": 4, "pair": ([0, 1, 0],)}


@pytest.mark.parametrize("value", [-1, 3, 0.5, [1]])
def test_a_value_outside_the_space_has_no_one_hot(value):
    with refused(f"cannot one-hot encode {value}, which is not in Discrete(3)"):
        one_hot(spaces.Discrete(3), value)


def test_one_hot_needs_a_space():
    with refused("one_hot_discrete needs the episode's observation_space or action_space"):
        one_hot(None, 1)


def test_items_may_be_tuples_in_a_tuple_space_or_without_a_space():
    assert [may_hold_tuples(space) for space in (None, NESTED["pair"])] == [True, True]
    assert [may_hold_tuples(space) for space in (NESTED, NESTED["image"])] == [False, False]
