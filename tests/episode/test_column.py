from collections.abc import Sequence
from typing import SupportsIndex, get_args

import numpy as np
import pytest
from gymnasium import spaces

from refppo.episode.column import ArrayColumn, Column, Indices, InfoColumn, column_of
from refppo.episode.nested import stack
from tests.episode.helpers import plain, refused

BIG = 2**53 + 1


@pytest.fixture
def make(numpy):
    """By default: the lookback 1, 2, then the items 3, 4, 5."""

    def make(items=(1, 2, 3, 4, 5), lookback=2, space=None):
        items = list(items)
        return ArrayColumn(stack(items), lookback, space) if numpy else Column(items, lookback, space)

    return make


def nested(t):
    return {"a": np.array([t, -t], np.float32), "b": (t,)}


SELECTIONS = [
    (None, False, [3, 4, 5]),
    (0, False, 3),
    (2, False, 5),
    (-1, False, 5),
    (-5, False, 1),
    (0, True, 3),
    (-1, True, 2),
    (-2, True, 1),
    (np.int8(-1), True, 2),
    (np.uint8(1), False, 4),
    (np.array(1), False, 4),
    ([], False, []),
    ([2, -5, 0], False, [5, 1, 3]),
    ([-1, 1], True, [2, 4]),
    (np.array([1, -1]), False, [4, 5]),
    (range(2), False, [3, 4]),
    (slice(None), False, [3, 4, 5]),
    (slice(1, None), False, [4, 5]),
    (slice(None, -1), False, [3, 4]),
    (slice(-4, 1), False, [2, 3]),
    (slice(-5, None), False, [1, 2, 3, 4, 5]),
    (slice(-6, 9), False, [1, 2, 3, 4, 5]),
    (slice(-9, -6), False, []),
    (slice(-9, -5), False, []),
    (slice(2, 1), False, []),
    (slice(3, None), False, []),
    (slice(4, 9), False, []),
    (slice(-1, 2), True, [2, 3, 4]),
    (slice(-3, -1), True, [1]),
    (slice(np.int8(-2), np.uint8(2)), False, [4]),
    (slice(None, None, 2), False, [3, 5]),
    (slice(-4, None, 2), False, [2, 4]),
    (slice(None, None, -1), False, [5, 4, 3]),
    (slice(9, -9, -2), False, [5, 3, 1]),
    (slice(-5, -9, -1), False, [1]),
    (slice(None, -5, -1), False, [5, 4, 3, 2]),
]


@pytest.mark.parametrize(("indices", "from_start", "expected"), SELECTIONS, ids=str)
def test_set_replaces_exactly_what_get_selects(make, indices, from_start, expected):
    column = make()
    assert plain(column.get(indices, neg_index_as_lookback=from_start)) == expected
    new_data = [-item for item in expected] if isinstance(expected, list) else -expected
    column.set(new_data, at_indices=indices, neg_index_as_lookback=from_start)
    assert plain(column.data) == [-item if item in np.ravel(expected) else item for item in range(1, 6)]


@pytest.mark.parametrize(("index", "from_start"), [(3, False), (-6, False), (-3, True), (3, True)])
def test_an_index_that_holds_nothing_is_refused_and_never_wraps(make, index, from_start):
    column, message = make(), f"no index {index} in 3 items and 2 of lookback"
    with refused(message, kind=IndexError):
        column.get(index, neg_index_as_lookback=from_start)
    with refused(message, kind=IndexError):
        column.set([8, 9], at_indices=[0, index], neg_index_as_lookback=from_start)
    assert plain(column.data) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("indices", [1.0, "a", [0.5], [None], slice(0.5, None), slice(None, 0.5)], ids=str)
def test_an_index_must_be_whole(make, indices):
    with pytest.raises(TypeError, match="cannot be interpreted as an integer"):
        make().get(indices)


@pytest.mark.parametrize(
    ("indices", "from_start", "expected"),
    [
        (3, False, 0),
        (np.int64(-6), False, 0),
        (1, False, 4),
        ([-3, -2, 7], True, [0, 1, 0]),
        (slice(-7, 5), False, [0, 0, 1, 2, 3, 4, 5, 0, 0]),
        (slice(-8, -6), False, [0, 0]),
        (slice(4, None), False, []),
        (slice(-3, 5, 2), True, [0, 2, 4, 0]),
        (slice(3, -4, -1), True, [0, 5, 4, 3, 2, 1, 0]),
    ],
    ids=str,
)
def test_a_fill_pads_every_missing_place_on_both_sides(make, indices, from_start, expected):
    assert plain(make().get(indices, neg_index_as_lookback=from_start, fill=0)) == expected


def test_brackets_length_and_iteration_skip_the_lookback(make):
    column = make()
    column[-1] = 9
    assert (len(column), list(column), column[0], column[-1]) == (3, [3, 4, 9], 3, 9)
    assert plain(column.items()) == [1, 2, 3, 4, 9]


def test_a_column_has_no_lookback_and_no_space_unless_given():
    for column in (Column([1]), ArrayColumn(np.ones(1))):
        assert (column.lookback, column.space) == (0, None)


def test_set_without_indices_replaces_all_but_the_lookback(make):
    column = make()
    column.set(np.array([7, 8, 9]))
    assert plain(column.data) == [1, 2, 7, 8, 9]


def test_several_items_come_in_the_form_of_the_storage(make, numpy):
    for indices in (None, [], [0], slice(None, None, 2)):
        assert type(make().get(indices)) is (np.ndarray if numpy else list)


def test_the_list_of_items_is_the_callers_own(make):
    column = make()
    column.items().clear()
    assert len(column) == 3


def test_consecutive_rows_of_an_array_are_read_without_copying():
    column = ArrayColumn(np.arange(4))
    assert np.shares_memory(column.get(slice(1, 3)), column.data)


def test_the_rows_of_a_flat_array_are_that_array():
    array = np.arange(4)
    assert ArrayColumn(array).rows is array


def test_the_published_type_of_indices_admits_every_kind():
    assert set(get_args(Indices)) == {SupportsIndex, Sequence[SupportsIndex], slice, type(None)}


def test_an_empty_selection_keeps_the_nesting_and_shapes():
    batch = ArrayColumn(stack([nested(1)])).get([])
    assert (batch["a"].shape, batch["b"][0].shape) == ((0, 2), (0,))


def test_columns_are_equal_when_items_lookback_and_space_are(make):
    assert make() == Column([1, 2, 3, 4, 5], 2)
    for other in (make(lookback=1), make([0, 2, 3, 4, 5]), make(space=spaces.Discrete(9)), [3, 4, 5]):
        assert make() != other


def test_a_column_shows_its_data_and_lookback():
    assert repr(ArrayColumn(np.array([1, 2]), 1)) == "ArrayColumn(array([1, 2]), lookback=1)"
    assert repr(Column([1, 2], 1)) == "Column([1, 2], lookback=1)"


def test_a_fill_takes_the_nesting_shape_and_dtype_of_an_item(make):
    padding = make([nested(1)], 0).get(1, fill=7)
    assert plain(padding) == {"a": [7, 7], "b": (7,)}
    assert padding["a"].dtype == np.float32


def test_a_fill_is_never_rounded_to_the_columns_dtype(make):
    assert plain(make([np.ones(1, np.uint8)], 0).get([0, 1], fill=-0.1)) == [[1], [-0.1]]


def test_a_scalar_fill_stays_a_scalar():
    assert type(Column([np.float32(1)]).get(1, fill=0)) is np.float32
    assert Column(["a"]).get(slice(0, 2), fill="none") == ["a", "none"]
    assert type(Column([1.0]).get(1, fill=0.0)) is float


def test_an_empty_column_takes_the_form_of_its_fill_from_the_space(make):
    assert make([], 0, spaces.Box(0, 9, (2,))).get(0, fill=7).tolist() == [7, 7]
    assert make([], 0).get(0, fill=7) == 7


@pytest.mark.parametrize("column", [Column([{"a": None}]), InfoColumn([{"t": 0}])], ids=["items", "infos"])
def test_a_nested_fill_is_a_whole_item_and_each_place_gets_its_own(column):
    first, second = column.get([1, 2], fill={"a": []})
    first["a"].append(1)
    assert second == {"a": []}


def test_infos_are_padded_with_the_fill_as_given():
    assert InfoColumn([{"t": 0}]).get([0, 1], fill=0) == [{"t": 0}, 0]


@pytest.mark.parametrize(
    ("indices", "expected"),
    [
        (0, [0, 1, 0]),
        (np.int64(0), [0, 1, 0]),
        ([1, 2], [[0, 0, 1], [0, 0, 0]]),
        (slice(1, 3), [[0, 0, 1], [0, 0, 0]]),
    ],
    ids=str,
)
def test_one_hot_padding_of_zero_has_nothing_hot(make, indices, expected):
    column = make([0, 1, 2], 1, spaces.Discrete(3))
    assert plain(column.get(indices, fill=0, one_hot_discrete=True)) == expected


def test_one_hot_works_without_a_fill_and_without_items(make):
    assert plain(make([1, 0], 0, spaces.Discrete(2)).get(one_hot_discrete=True)) == [[0, 1], [1, 0]]
    assert plain(make([], 0, spaces.Discrete(2)).get(0, fill=5, one_hot_discrete=True)) == [5, 5]


def test_set_needs_one_item_for_each_place(make):
    column = make()
    with refused("cannot put 2 items in 3 places", kind=IndexError):
        column.set([8, 9])
    assert plain(column.data) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("as_batch", [False, True])
def test_nested_items_are_set_from_a_list_or_a_batch(make, as_batch):
    column, items = make(map(nested, [1, 2, 3]), 0), [nested(8), nested(9)]
    column.set(stack(items) if as_batch else items, at_indices=[2, 0])
    assert plain(list(column)) == plain([nested(9), nested(2), nested(8)])


def test_set_keeps_no_hold_on_the_callers_data(make):
    column, item = make([np.zeros(1)], 0), np.ones(1)
    column.set(item, at_indices=0)
    item += 1
    assert plain(column.data) == [[1]]


def test_set_can_reverse_a_column_from_its_own_rows(make):
    column = make(map(nested, [1, 2]), 0)
    column.set(column.get(), at_indices=[1, 0])
    assert plain(list(column)) == plain([nested(2), nested(1)])


@pytest.mark.parametrize(
    ("old", "new"),
    [(1, 0.5), (np.uint8(1), 300), (np.float32(1), 0.1), (BIG, 0.5), (0.5, BIG), ("a", "longer"), (1, None)],
)
def test_no_value_is_rounded_to_fit_an_array(old, new):
    column = ArrayColumn(stack([(old,), (old,)]))
    assert plain(column.extended([(new,)]).data) == ([old, old, new],)
    column.set((new,), at_indices=1)
    assert plain(column.data) == ([old, new],)


def test_a_value_that_fits_keeps_the_arrays_dtype():
    array = np.zeros(1, np.float32)
    column = ArrayColumn(array)
    column.set(0.5, at_indices=0)
    longer = column.extended([2])
    assert (array.tolist(), longer.data.tolist(), longer.data.dtype) == ([0.5], [0.5, 2], np.float32)


@pytest.mark.parametrize("item", [3, 0.5])
def test_an_extended_column_keeps_its_lookback_and_space(item):
    longer = ArrayColumn(np.array([1, 2]), 1, "space").extended([item])
    assert (longer.data.tolist(), longer.lookback, longer.space) == ([1, 2, item], 1, "space")


def test_setting_nothing_keeps_the_shape_of_an_empty_array():
    column = ArrayColumn(np.zeros((0, 3)))
    column.set([])
    assert column.data.shape == (0, 3)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"a": 1, "b": (1,)}, "the items differ in shape"),
        ({"a": np.ones(2)}, "the items are not nested alike"),
    ],
)
def test_an_array_refuses_an_item_of_another_form_rather_than_broadcast_it(item, message):
    column = ArrayColumn(stack([nested(1), nested(2)]))
    with refused(message):
        column.set([nested(9), item])
    assert plain(list(column)) == plain([nested(1), nested(2)])


@pytest.mark.parametrize(
    ("data", "items", "kind"),
    [
        ([1, 2], [1, 2], Column),
        ((1, 2), [1, 2], Column),
        ((), [], Column),
        ((np.array(1), np.array([2])), [1, [2]], Column),
        (range(2), [0, 1], Column),
        (Column([1, 2], 1), [1, 2], Column),
        (np.array([1, 2]), [1, 2], ArrayColumn),
        ((np.array([1, 2]), {"a": np.array([3, 4])}), [(1, {"a": 3}), (2, {"a": 4})], ArrayColumn),
    ],
)
def test_arrays_are_read_as_a_batch_and_other_sequences_as_items(data, items, kind):
    column = column_of(data)
    assert (plain(column.items()), type(column)) == (items, kind)


@pytest.mark.parametrize("data", [[1], np.array([1])])
def test_a_new_column_does_not_write_to_the_data_it_was_made_from(data):
    column_of(data).set([2])
    assert data[0] == 1


@pytest.mark.parametrize("data", [3, "abc", {"a": [1]}, np.array(1)])
def test_what_is_neither_items_nor_a_batch_is_refused(data):
    with refused(f"expected a list of items or a batch of arrays, got {type(data).__name__}"):
        column_of(data)


def test_the_arrays_of_a_batch_must_be_equally_long():
    with refused("the arrays of one batch differ in length"):
        column_of({"a": np.zeros(2), "b": np.zeros(3)})


# List operations


def test_a_column_tells_its_storage_and_its_length_with_the_lookback(make, numpy):
    assert (make().finalized, make().len_incl_lookback()) == (numpy, 5)


def test_adding_in_place_lengthens_the_column_itself(make):
    column = alias = make([1], 0)
    alias += [2]
    assert (plain(column.data), alias is column) == ([1, 2], True)


def test_append_adds_one_item_even_if_it_is_a_sequence(make, numpy):
    column = make([[1, 2]], 1)
    column.append([3, 4])
    assert (plain(column.data), len(column), column.finalized) == ([[1, 2], [3, 4]], 1, numpy)


@pytest.mark.parametrize("method", ["extend", "concat"])
@pytest.mark.parametrize(
    "items",
    [[6, 7], (6, 7), range(6, 8), np.array([6, 7]), Column([0, 6, 7], 1), ArrayColumn(np.arange(5, 8), 1)],
    ids=["list", "tuple", "range", "batch", "column", "array column"],
)
def test_extend_takes_items_a_batch_or_a_column_without_its_lookback(make, method, items):
    column = make()
    getattr(column, method)(items)
    assert (plain(column.data), column.lookback) == ([1, 2, 3, 4, 5, 6, 7], 2)


def test_an_array_is_widened_to_take_another_columns_items():
    column = ArrayColumn(np.arange(2))
    column.extend(Column([0.5]))
    assert column.data.tolist() == [0, 1, 0.5]


def test_a_column_can_be_extended_by_itself(make):
    column = make()
    column.extend(column)
    assert list(column) == [3, 4, 5, 3, 4, 5]


@pytest.mark.parametrize(
    ("column", "last"),
    [
        (Column([None, None, (0, 0)]), (2, 4)),
        (Column([(0, 0), (0, 0), None]), [3, 4]),
        (Column([]), (2, 4)),
        (Column([], space=spaces.Box(0, 9, (2,))), [3, 4]),
    ],
)
def test_a_tuple_of_arrays_extends_as_a_batch_unless_the_last_item_or_the_space_is_no_tuple(column, last):
    arrays = np.array([1, 2]), np.array([3, 4])
    assert plain((column + arrays)[-1]) == last


def test_extending_by_nothing_keeps_the_shape_of_an_empty_array():
    column = ArrayColumn(np.zeros((0, 3)))
    column.extend([])
    assert column.data.shape == (0, 3)


def test_an_array_is_not_extended_at_all_if_one_item_does_not_fit():
    column = ArrayColumn(np.arange(2))
    with refused("the items differ in shape"):
        column.extend([2, [3, 4]])
    assert column.data.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("index", "popped"), [((), 5), ((0,), 3), ((np.int8(-2),), 4), ((-3,), 3), ((2,), 5)]
)
def test_pop_removes_and_returns_the_item_at_an_index(make, index, popped):
    column = make(map(nested, [1, 2, 3, 4, 5]))
    assert plain(column.pop(*index)) == plain(nested(popped))
    assert plain(column.items()) == plain([nested(t) for t in range(1, 6) if t != popped])


@pytest.mark.parametrize("index", [3, -4, -6])
def test_pop_reaches_neither_past_the_end_nor_into_the_lookback(make, index):
    column = make()
    with refused(f"cannot pop index {index} of 3 items", kind=IndexError):
        column.pop(index)
    assert plain(column.data) == [1, 2, 3, 4, 5]


def test_a_sum_is_a_new_column_that_shares_nothing_with_its_terms(make, numpy):
    left, right = make(map(nested, [1, 2]), 1, "space"), [nested(3)]
    total = left + right
    assert (total, total.finalized) == (make(map(nested, [1, 2, 3]), 1, "space"), numpy)
    for item in total.items():
        item["a"][0] = 9
    assert plain([left.items(), right]) == plain([[nested(1), nested(2)], [nested(3)]])


def test_a_number_cannot_be_added_to_a_column(make):
    with refused("expected a list of items or a batch of arrays, got int"):
        make() + 1
