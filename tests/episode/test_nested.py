import threading
import tracemalloc
import warnings
from collections import OrderedDict, deque, namedtuple
from dataclasses import dataclass
from enum import Enum

import numpy as np
import pytest

from refppo.episode.nested import clone, leaves, map_leaves, narrow, same, stack
from tests.episode.helpers import plain, refused

BIG = 2**53 + 1  # the first whole number that float64 cannot hold
NAN = float("nan")
Point = namedtuple("Point", "x y")


@dataclass
class Board:
    cells: object


@dataclass
class Map:
    cells: object


class Colour(Enum):
    RED = 1
    BLUE = 2


def test_leaves_are_matched_by_key_and_position():
    first, second = {"a": 1, "b": (2, 3)}, {"b": (20, 30), "a": 10}
    assert map_leaves(lambda x, y: y - x, first, second) == {"a": 9, "b": (18, 27)}


def test_a_list_is_a_leaf():
    assert leaves({"a": [1, 2], "b": (3, {"c": None})}) == [[1, 2], 3, None]


def test_a_named_tuple_keeps_its_names():
    assert stack([Point(1, 2), Point(3, 4)]).y.tolist() == [2, 4]


@pytest.mark.parametrize(
    "items",
    [[{"a": 1}, {"b": 1}], [{"a": 1}, {"a": 1}, {"a": 1, "b": 2}], [(1,), (1, 2)], [(1,), {0: 1}], [(1,), 1]],
)
def test_items_nested_differently_do_not_stack(items):
    with refused("the items are not nested alike"):
        stack(items)


def test_items_of_different_shapes_do_not_stack():
    with refused("the items differ in shape"):
        stack([np.zeros(2), np.zeros(3)])


def test_time_is_the_first_axis_of_each_leaf():
    batch = stack([{"a": np.full(3, t, np.uint8), "b": (t, [t, -t])} for t in (1, 2)])
    assert plain(batch) == {"a": [[1, 1, 1], [2, 2, 2]], "b": ([1, 2], [[1, -1], [2, -2]])}
    assert batch["a"].dtype == np.uint8


def test_no_items_stack_to_an_empty_array():
    assert stack([]).shape == (0,)


@pytest.mark.parametrize("item", [{}, (), {"a": {}}])
def test_items_without_leaves_are_still_counted(item):
    assert stack([item, item]).tolist() == [item, item]


@pytest.mark.parametrize(
    ("items", "dtype"),
    [
        ([1, 2.5], np.float64),
        ([np.float32(0.5), np.float64(0.1)], np.float64),
        ([np.uint8(1), np.int8(-1)], np.int16),
        (["a", "bc"], "U2"),
        ([BIG, 0.5], object),
        ([np.float64(0.5), np.int64(BIG)], object),
        ([np.array([BIG]), np.array([0.5])], object),
        ([np.uint64(2**64 - 1), np.int64(-1)], object),
        ([1, "a"], object),
        (["a\0", "b"], object),
        ([None, 1], object),
    ],
)
def test_stacking_takes_a_dtype_that_changes_no_value(items, dtype):
    batch = stack(items)
    assert batch.dtype == dtype
    assert plain(batch) == plain(items)


def test_nan_does_not_spoil_the_dtype():
    assert stack([1, NAN]).dtype == np.float64


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (1, 1.0),
        (NAN, np.float32("nan")),
        (np.array([1, NAN]), np.array([1, NAN])),
        (np.array([1, 2]), [1.0, 2.0]),
        ([1.0, 2.0], np.array([1, 2])),
        (np.array(["a"]), np.array(["a"])),
        ({"a": (1, np.ones(2))}, {"a": (1, np.ones(2, np.float32))}),
        (Board(np.ones(2)), Board(np.ones(2))),
        (Colour.RED, Colour.RED),
    ],
)
def test_equal_values_are_the_same_whatever_holds_them(left, right):
    assert same(left, right) is True


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (1, 2),
        (NAN, 1),
        (1, NAN),
        (np.int64(BIG), np.float64(BIG)),
        (np.float32(0.1), 0.1),
        (np.array([1, 2]), np.array([1, 3])),
        (np.ones(1), np.ones(2)),
        ([1], [1, 1]),
        ([1, 2], [1, 3]),
        ([1], 1),
        (1, [1]),
        ({"a": 1}, {"a": 1, "b": 2}),
        ({"a": 1, "b": 2}, {"a": 1, "b": 3}),
        ((1,), {0: 1}),
        (Board(1), Board(2)),
        (Board(1), Map(1)),
        (Colour.RED, Colour.BLUE),
    ],
)
def test_unequal_values_are_not_the_same(left, right):
    assert same(left, right) is False


@pytest.mark.parametrize(
    ("like", "value"),
    [
        (np.float32(0), 0.5),
        (np.int8(0), 2.0),
        (np.uint8(0), 255),
        (np.True_, 0),
        (np.zeros(2, np.float32), [1, 2]),
    ],
)
def test_a_value_takes_the_dtype_that_holds_it_exactly(like, value):
    narrowed = narrow(like, value)
    assert (narrowed.dtype, narrowed.tolist()) == (like.dtype, value)


@pytest.mark.parametrize(
    ("like", "value"),
    [
        (np.float32(0), 0.1),
        (np.float32(0), 1e300),
        (np.float64(0), BIG),
        (np.zeros(2), [BIG, 0.5]),
        (np.int8(0), 0.5),
        (np.int8(0), NAN),
        (np.uint8(0), -1),
        (np.True_, 2),
        (np.int8(0), "word"),
        (np.float32(0), 1j),
        (7, 0.0),
    ],
)
def test_a_value_that_would_be_rounded_stays_as_it_is_without_a_warning(like, value):
    with warnings.catch_warnings(action="error"):
        assert narrow(like, value) is value


@pytest.mark.parametrize(
    ("make", "reach"),
    [
        (lambda: [1, 2], lambda item: item),
        (lambda: [np.array([1, 2])], lambda item: item[0]),
        (lambda: [np.ones(1), np.array([[1], None], dtype=object)], lambda item: item[1][0]),
        (lambda: [{}, {}], lambda item: item[0]),
        (lambda: [{}, {"a": 1}], lambda item: item[1]),
        (lambda: [{0: 1}], lambda item: item[0]),
        (lambda: [{0: [1]}, {0: 2}], lambda item: item[0][0]),
        (lambda: [{0: 1}, 5], lambda item: item[0]),
        (lambda: {"a": (3, [1])}, lambda item: item["a"][1]),
        (lambda: np.array([[1], None], dtype=object), lambda item: item[0]),
        (lambda: Board([1]), lambda item: item.cells),
    ],
)
def test_a_clone_is_equal_and_shares_nothing(make, reach):
    original = make()
    copy = clone(original)
    assert (type(copy), plain(copy)) == (type(original), plain(make()))
    reach(copy)[0] = 9
    assert plain(original) == plain(make())


def test_clones_of_empty_items_keep_their_types_and_are_separate():
    assert clone([[], ()]) == [[], ()]
    first, second = clone([{}, {}])
    assert first is not second


def test_only_what_cannot_be_copied_is_shared():
    original = {"lock": threading.Lock(), "list": []}
    assert [clone(original)[key] is original[key] for key in original] == [True, False]


@pytest.mark.parametrize(
    "call", [lambda image: same(image, image), lambda image: stack([image])], ids=["same", "stack"]
)
def test_an_image_is_never_turned_into_a_list_of_numbers(call):
    image = np.zeros(100_000, np.uint8)
    tracemalloc.start()
    try:
        call(image)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * image.size  # a list spends 8 bytes on each entry


class Slotted:
    __slots__ = ["number"]

    def __init__(self, number):
        self.number = number


class Tag(str):
    pass


@pytest.mark.parametrize("make", [Slotted, Tag, lambda number: deque([np.array([number, 0])])])
def test_slots_subclasses_of_text_and_stacks_of_frames_are_compared_by_content(make):
    assert (same(make(1), make(1)), same(make(1), make(2))) == (True, False)


class InAGraph:
    def __deepcopy__(self, memo):
        raise RuntimeError


def test_of_a_dict_subclass_only_the_part_that_cannot_be_copied_is_shared():
    original = OrderedDict(tensor=InAGraph(), position=[1])
    copied = clone(original)
    copied["position"].append(2)
    assert (type(copied), copied["tensor"], original["position"]) == (OrderedDict, original["tensor"], [1])


@pytest.mark.parametrize("item", [(5, 6), {"a": 1}])
def test_a_nested_item_does_not_stack_with_a_flat_one(item):
    with refused("the items are not nested alike"):
        stack([np.array([1, 2]), item])
