import math
from decimal import Decimal

import numpy as np
import pytest
import torch
from gymnasium import Space, spaces

from refppo import InputError, NotFiniteError
from refppo.core.observations import (
    Table,
    block_size,
    flatten,
    observation_size,
    read_observations,
    read_together,
)
from tests.helpers import refuses

PAIR = spaces.Box(0, 1, (2,))
NESTED = spaces.Dict({"a": spaces.Discrete(3, start=1), "b": spaces.Tuple([PAIR, spaces.MultiBinary(2)])})


def rows(space, observations, places):
    return flatten(space, read_observations(space, observations, places))


def one_row(space, observation):
    return rows(space, [observation], ["here"])[0]


def test_a_nested_observation_becomes_one_row_with_discrete_parts_one_hot():
    row = one_row(NESTED, {"b": ([0.5, 0.25], np.array([1, 0])), "a": 3})
    assert row.tolist() == [0, 0, 1, 0.5, 0.25, 1, 0]
    assert len(row) == observation_size(NESTED)


def test_an_observation_may_stray_from_the_bounds_and_dtype_of_its_box():
    assert one_row(PAIR, np.array([-3.0, 7.0])).tolist() == [-3, 7]
    assert one_row(NESTED, {"a": 1, "b": ([5, 6], [0, 0])}).tolist() == [1, 0, 0, 5, 6, 0, 0]


@pytest.mark.parametrize(
    ("space", "observation"),
    [
        (PAIR, [1, 2, 3]),
        (PAIR, [[1], [2]]),
        (PAIR, ["a", "b"]),
        (spaces.Discrete(3), -1),
        (NESTED, {"a": 1}),
        (NESTED, None),
        (NESTED, {"a": 1, "b": ([0, 0],)}),
        (NESTED, {"a": 1, "b": ([0], [0, 0])}),
        (NESTED, {"a": 1, "b": ([0, 0], [0, 0], [0])}),
    ],
)
def test_an_observation_that_does_not_fit_is_refused_with_its_place(space, observation):
    remedy = "correct the observation or the observation_space"
    with refuses(f"here: the observation {observation} does not fit {space}; {remedy}"):
        one_row(space, observation)


@pytest.mark.parametrize("number", [math.nan, -math.inf, 1e39, -1e39, None])
def test_a_number_that_is_not_finite_is_refused_with_its_place(number):
    with refuses("here: the observation is NaN or infinite", NotFiniteError):
        one_row(PAIR, [0, number])


@pytest.mark.parametrize("space", [spaces.Sequence(PAIR), Space(), spaces.Box(0, 1, (0,))])
def test_a_space_of_no_fixed_size_is_refused(space):
    remedy = "wrap the environment to give Box, Discrete, or a Tuple or Dict of them"
    with refuses(f"observations from {space} do not flatten to a fixed size; {remedy}"):
        observation_size(space)


def test_a_box_of_integers_neither_rounds_nor_wraps_nor_hides_a_nan():
    pixels = spaces.Box(0, 255, (1, 2), np.uint8)
    assert one_row(pixels, np.array([[0.25, 300]])).tolist() == [0.25, 300]
    with refuses("here: the observation is NaN or infinite", NotFiniteError):
        one_row(pixels, np.array([[math.nan, 1]]))


def test_each_observation_has_a_row_of_its_own():
    both = [{"a": 1, "b": ([2, 3], [0, 1])}, {"a": 2, "b": ([4, 5], [1, 1])}]
    assert rows(NESTED, both, "xy").tolist() == [[1, 0, 0, 2, 3, 0, 1], [0, 1, 0, 4, 5, 1, 1]]


@pytest.mark.parametrize(
    ("space", "good", "bad"),
    [
        (PAIR, [0, 0], [0]),
        (PAIR, [0, 0], [0, math.nan]),
        (spaces.Tuple([PAIR]), ([0, 0],), ([0, 0], [0, 0])),
        (spaces.Discrete(2), 1, -1),
    ],
)
def test_among_many_observations_the_first_bad_one_is_blamed(space, good, bad):
    with pytest.raises((InputError, NotFiniteError), match=r"^c: the observation"):
        rows(space, [good, good, bad, good, bad], "abcde")


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(4, start=-2),
        spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[0, 1], [-2, 3]]),
        spaces.MultiBinary([2, 2]),
        spaces.Text(3),
        spaces.OneOf([PAIR, spaces.Discrete(2)]),
        spaces.Box(0, 1, ()),
        spaces.Tuple([NESTED, spaces.Box(0, 1, (0,))]),
    ],
    ids=lambda space: type(space).__name__,
)
def test_rows_are_laid_out_as_by_gymnasium(space):
    space.seed(0)
    samples = [space.sample() for _ in range(5)]
    assert rows(space, samples, "abcde").tolist() == [spaces.flatten(space, one).tolist() for one in samples]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float64])
def test_observations_keep_the_dtype_that_they_came_in(dtype):
    assert one_row(spaces.Box(0, 1, (2,), np.float64), np.ones(2, dtype)).dtype == dtype


def test_discrete_observations_are_kept_as_numbers_and_made_one_hot_only_when_flattened():
    stack = read_observations(spaces.Discrete(10**9), [5, 7], "ab")
    assert (stack.tolist(), stack.dtype) == ([5, 7], int)


@pytest.mark.parametrize("given", [[Decimal("1.5"), 2], np.array([1.5, 2], ">f8"), np.longdouble([1.5, 2])])
def test_numbers_that_torch_cannot_take_become_float64(given):
    row = one_row(spaces.Box(0, 1, (2,), np.float64), given)
    assert (row.tolist(), row.dtype) == ([1.5, 2], np.float64)


def test_the_largest_float32_is_finite():
    largest = np.finfo(np.float32).max
    assert one_row(PAIR, [largest, -largest]).tolist() == [largest, -largest]


def test_no_part_rounds_another():
    space = spaces.Tuple([spaces.Box(0, 1), spaces.Box(0, 2**40, (1,), np.int64)])
    assert one_row(space, (np.float32([0.5]), np.array([2**40 - 1]))).tolist() == [0.5, 2**40 - 1]


def test_a_table_has_the_dtype_of_its_first_rows_and_widens_for_later_ones():
    table = Table(4)
    table.write(0, {"a": np.uint8([[1], [2]])})
    assert table.stack["a"].dtype == np.uint8
    table.write(2, {"a": np.array([[0.5]])})
    table.write(3, {"a": np.uint8([[4]])})
    assert table.stack["a"].tolist() == [[1], [2], [0.5], [4]]


@pytest.mark.parametrize(("size", "count"), [(1, 1_000_000), (500_000, 2), (1_000_001, 1)])
def test_a_block_is_as_many_observations_as_make_a_million_numbers_and_at_least_one(size, count):
    assert block_size(spaces.Discrete(size)) == count


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("given", "kept"),
    [(np.float64([0, 255]), np.uint8), (np.float64([0, 1e30]), np.float64), (np.int8([0, 1]), np.int8)],
)
def test_a_wider_observation_takes_the_dtype_of_its_box_only_if_that_changes_no_number(given, kept):
    row = one_row(spaces.Box(0, 255, (2,), np.uint8), given)
    assert (row.tolist(), row.dtype) == (given.tolist(), kept)


@pytest.mark.parametrize(
    ("space", "given"),
    [
        (spaces.Box(0, 1, (2,), np.float64), [2**63 + 1, 2**63]),
        (spaces.MultiBinary(2), np.array([1, 0], object)),
    ],
)
def test_torch_takes_every_row(space, given):
    assert torch.from_numpy(one_row(space, given)).tolist() == list(given)


@pytest.mark.parametrize("space", [spaces.Discrete(3), spaces.MultiDiscrete([2, 3])])
def test_a_one_hot_row_takes_a_byte_for_each_choice(space):
    assert one_row(space, space.start).nbytes == observation_size(space)


def test_items_that_fit_only_apart_are_refused_at_the_last():
    with refuses(f"b: the action [1, 2] does not fit {PAIR}; correct the action or the action_space"):
        read_together("action", PAIR, np.array, [[1], [1, 2]], "ab")
