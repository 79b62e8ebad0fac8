import numpy as np
import pytest

from refppo.oracle.options import check_choice, check_seconds, check_seed, listed
from tests.oracle.helpers import refuses


@pytest.mark.parametrize(
    ("names", "expected"),
    [(None, []), ("masks", ["masks"]), (5, [5]), (("a", "b"), ["a", "b"]), ({"a": 1}.keys(), ["a"])],
)
def test_names_come_singly_or_in_any_collection(names, expected):
    assert listed(names) == expected


@pytest.mark.parametrize("choice", ["blue", ["red"], None])
def test_a_choice_is_one_of_the_words(choice):
    colours = {"red": 1, "green": 2}
    check_choice("colour", "green", colours)
    with refuses(f"unknown colour {choice!r}: choose from red, green"):
        check_choice("colour", choice, colours)


@pytest.mark.parametrize("seed", [-1, 1.5, "1", None])
def test_a_seed_is_a_whole_number_from_0(seed):
    check_seed(np.int64(0))
    with refuses(f"the seed is {seed!r}: it must be a whole number, 0 or more"):
        check_seed(seed)


@pytest.mark.parametrize("seconds", [0, -1, np.nan, "5", None])
def test_a_time_must_be_a_positive_number(seconds):
    check_seconds("wait", 0.5)
    with refuses(f"the wait is {seconds!r}: it must be a positive number of seconds"):
        check_seconds("wait", seconds)
