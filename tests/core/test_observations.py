import math

import numpy as np
import pytest
from gymnasium import Space, spaces

from refppo import InputError, NotFiniteError
from refppo.core.observations import flatten, observation_size, one_line, read_reward
from tests.helpers import refuses

PAIR = spaces.Box(0, 1, (2,))
NESTED = spaces.Dict({"a": spaces.Discrete(3, start=1), "b": spaces.Tuple([PAIR, spaces.MultiBinary(2)])})


def one_row(space, observation):
    return flatten(space, [observation], ["here"])[0]


def test_a_nested_observation_becomes_one_row_with_discrete_parts_one_hot():
    row = one_row(NESTED, {"b": ([0.5, 0.25], np.array([1, 0])), "a": 3})
    assert row.tolist() == [0, 0, 1, 0.5, 0.25, 1, 0]
    assert (len(row), row.dtype) == (observation_size(NESTED), np.float32)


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


@pytest.mark.parametrize("number", [math.nan, -math.inf])
def test_a_number_that_is_not_finite_is_refused_with_its_place(number):
    with refuses("here: the observation is NaN or infinite", NotFiniteError):
        one_row(PAIR, [0, number])
    with refuses("here: the reward is NaN or infinite", NotFiniteError):
        read_reward(number, "here")


@pytest.mark.parametrize("space", [spaces.Sequence(PAIR), Space(), spaces.Box(0, 1, (0,))])
def test_a_space_of_no_fixed_size_is_refused(space):
    remedy = "wrap the environment to give Box, Discrete, or a Tuple or Dict of them"
    with refuses(f"observations from {space} do not flatten to a fixed size; {remedy}"):
        observation_size(space)


@pytest.mark.parametrize("reward", [2, np.float32(2), np.array([2.0])])
def test_a_reward_is_one_number_of_any_type(reward):
    assert repr(read_reward(reward, "here")) == "2.0"


@pytest.mark.parametrize("reward", [None, [1, 2]])
def test_anything_else_is_no_reward(reward):
    with refuses(f"here: the reward is {reward}; give one number"):
        read_reward(reward, "here")


def test_an_array_is_shown_on_one_line():
    assert one_line(np.array([[1], [2]])) == "array([[1], [2]])"


def test_a_box_of_integers_neither_rounds_nor_wraps_nor_hides_a_nan():
    pixels = spaces.Box(0, 255, (1, 2), np.uint8)
    assert one_row(pixels, np.array([[0.25, 300]])).tolist() == [0.25, 300]
    with refuses("here: the observation is NaN or infinite", NotFiniteError):
        one_row(pixels, np.array([[math.nan, 1]]))


def test_each_observation_has_a_row_of_its_own():
    both = [{"a": 1, "b": ([2, 3], [0, 1])}, {"a": 2, "b": ([4, 5], [1, 1])}]
    assert flatten(NESTED, both, "xy").tolist() == [[1, 0, 0, 2, 3, 0, 1], [0, 1, 0, 4, 5, 1, 1]]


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
        flatten(space, [good, good, bad, good, bad], "abcde")
