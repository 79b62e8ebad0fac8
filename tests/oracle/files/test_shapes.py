import numpy as np
import pytest

from refppo.oracle.files.shapes import as_grids, folded, is_batch_major, separate_lasts, unflattened
from tests.oracle.files.helpers import refusal

GRID = [[1, 2], [3, 4], [5, 6]]


def arrays(**lists):
    return {name: np.array(value) for name, value in lists.items()}


def lists(contents):
    return {name: array.tolist() for name, array in contents.items()}


def grids(**contents):
    return lists(as_grids(arrays(**contents)))


def separated(spelled=None, **contents):
    found = arrays(**{"rewards": GRID} | contents)
    separate_lasts(found, spelled)
    del found["rewards"]
    return lists(found)


def test_a_number_a_column_and_a_trailing_axis_all_become_grids():
    found = grids(last_value=7, values=[1, 2], dones=[[[0], [1]]])
    assert found == {"last_value": [[7]], "values": [[1], [2]], "dones": [[0, 1]]}


def test_only_a_flattened_array_gets_the_shape_of_the_rewards():
    found = as_grids(arrays(rewards=GRID, advantages=[1, 2, 3, 4, 5, 6], values=[[1, 2, 3], [4, 5, 6]]))
    assert lists(unflattened(found, by_columns=False)) == {"advantages": GRID}
    assert lists(unflattened(found, by_columns=True)) == {"advantages": [[1, 4], [2, 5], [3, 6]]}


def test_without_rewards_nothing_is_reshaped():
    assert unflattened(arrays(values=[[1], [2]]), by_columns=False) == {}


def test_several_rollouts_in_one_array_are_refused():
    message = "values has shape [4, 3, 2]: save each rollout as [T, N]"
    assert refusal(grids, values=np.zeros((4, 3, 2))) == message


@pytest.mark.parametrize(
    ("layout", "rewards", "values"),
    [
        ("time-major", GRID, [*GRID, [7, 8]]),
        ("batch-major", [[1, 2, 3], [4, 5, 6]], [[1, 2, 3, 4], [5, 6, 7, 8]]),
    ],
)
def test_flat_arrays_are_folded_with_their_extra_step(layout, rewards, values):
    flat = as_grids(arrays(rewards=range(1, 7), values=range(1, 9), last_value=[7, 8]))
    assert lists(folded(flat, 2, layout)) == {"rewards": rewards, "values": values, "last_value": [[7], [8]]}


@pytest.mark.parametrize("shape", [[5, 1], [4, 2]])
def test_only_flat_arrays_that_divide_evenly_are_folded(shape):
    message = f"rewards of shape {shape} are not the flat steps of 2 environments"
    assert refusal(folded, {"rewards": np.zeros(shape)}, 2, None) == message


@pytest.mark.parametrize(
    ("shape", "others", "expected"),
    [
        ((2, 3), {}, False),
        ((2, 3), {"last_value": (2, 1)}, True),
        ((1, 2), {"last_value": (1, 1)}, True),
        ((2, 3), {"last_value": (3, 1)}, False),
        ((3, 3), {"last_value": (3, 1)}, False),
        ((3, 1), {"last_value": (3, 1)}, False),  # a table's column
        ((2, 3), {"values": (2, 4)}, True),
        ((2, 3), {"values": (3, 3)}, False),
        ((2, 3), {"values": (2, 3), "next_values": (2, 3)}, False),
        ((2, 3), {"values": (2, 3), "next_values": (2, 3), "last_value": (2, 1)}, True),
        ((2, 3), {"values": (4, 4), "next_values": (3, 3)}, False),
    ],
)
def test_shapes_can_show_that_time_runs_along_the_rows(shape, others, expected):
    contents = {name: np.zeros(each) for name, each in ({"rewards": shape} | others).items()}
    assert is_batch_major(contents) == expected


@pytest.mark.parametrize(("stride", "expected"), [(1, True), (4, False)])
def test_next_values_show_which_way_time_runs(stride, expected):
    values = np.arange(20).reshape(5, 4)
    next_values = values + stride
    next_values[0] = next_values[:, 0] = 99  # those of final observations
    contents = {"rewards": 0 * values, "values": values, "next_values": next_values}
    assert is_batch_major(contents) is is_batch_major(contents | {"last_value": np.zeros(5)}) is expected


@pytest.mark.parametrize(("every", "last"), [("values", "last_value"), ("episode_starts", "last_done")])
def test_an_extra_row_is_what_follows_the_last_step(every, last):
    assert separated(**{every: [*GRID, [7, 8]]}) == {every: GRID, last: [7, 8]}
    assert separated(**{every: GRID}) == {every: GRID}


def test_one_next_value_for_each_environment_is_the_last_value():
    assert separated(rewards=GRID[:2], next_values=[[7], [8]]) == {"last_value": [7, 8]}
    assert separated(rewards=GRID[:1], next_values=[[7, 8]]) == {"next_values": [[7, 8]]}
    assert separated(next_values=GRID) == {"next_values": GRID}


@pytest.mark.parametrize("column", [[[7, 8]] * 3, [[np.nan] * 2, [7, 8], [np.nan] * 2]])
def test_a_table_repeats_the_last_value_or_gives_it_once(column):
    assert separated(last_value=column) == {"last_value": [7, 8]}


@pytest.mark.parametrize(("last", "every"), [("last_value", "next_values"), ("last_done", "dones")])
def test_a_column_that_varies_counts_at_each_step_if_it_is_called_next(last, every):
    column = [[0, 1], [0, 1], [0, 0]]
    assert separated({last: "Next_One"}, **{last: column}) == {every: column}
    assert separated({last: "last_one"}, **{last: column}) == {last: [0, 0]}


def test_last_values_of_another_number_are_refused():
    assert (
        refusal(separated, last_value=[1, 2, 3])
        == "last_value has 3 entries, but the rewards have 2 columns: see --layout and --num-envs"
    )
