import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from refppo.oracle.files.rows import rollouts
from tests.oracle.files.helpers import refusal

GRID = [[1, 2], [3, 4], [5, 6]]
NAN = np.nan


def split(in_order=False, **columns):
    parts = rollouts({name: np.array(column) for name, column in columns.items()}, in_order)
    return [{name: array.tolist() for name, array in part.items()} for part in parts]


def rewards(**columns):
    return [part["rewards"] for part in split(**columns)]


def lengths(**columns):
    count = len(next(iter(columns.values())))
    return [*map(len, rewards(rewards=np.zeros(count), **columns))]


def test_arrays_without_labels_stay_as_they_are_and_are_not_copied():
    arrays = {"rewards": np.ones((3, 2)), "gamma": np.array(0.5)}
    (part,) = rollouts(arrays, in_order=False)
    assert all(part[name] is arrays[name] for name in arrays)


@pytest.mark.parametrize(
    "labels",
    [
        {"environment": [7, 7, 7, 9, 9, 9], "rewards": [1, 3, 5, 2, 4, 6]},
        {"environment": [9, 7] * 3, "step": [4, 4, 5, 5, 6, 6], "rewards": [2, 1, 4, 3, 6, 5]},
        {"environment": [0, 1, 1, 0, 0, 1], "step": [2, 0, 2, 0, 1, 1], "rewards": [5, 2, 6, 1, 3, 4]},
    ],
)
def test_rows_are_dealt_to_their_environments_in_the_order_of_their_steps(labels):
    assert split(**labels, last_value=[8, 9]) == [{"rewards": GRID, "last_value": [8, 9]}]


@given(st.permutations(range(24)))
def test_no_order_of_labelled_rows_changes_the_rollouts(order):
    numbers = np.array(order)
    labels = dict(zip(("rollout", "step", "environment"), np.unravel_index(numbers, (2, 4, 3))))
    assert rewards(rewards=numbers, **labels) == np.arange(24).reshape(2, 4, 3).tolist()


def test_a_column_may_have_a_trailing_axis():
    assert rewards(rewards=[[2], [1]], environment=[[1], [0]]) == [[[[1], [2]]]]


def test_rows_that_hold_all_environments_are_sorted_by_step_alone():
    assert rewards(rewards=GRID[::-1], step=[2, 1, 0], environment=[0, 1, 2]) == [GRID]


def test_labels_of_another_shape_move_nothing():
    assert rewards(rewards=[1, 2, 3, 4], environment=[[0, 1], [0, 2]], rollout=[1, 2]) == [[1, 2, 3, 4]]


def test_environments_of_unequal_length_are_refused():
    message = "environments have 2 to 4 rows: give each as many"
    assert refusal(lengths, environment=[0, 0, 0, 0, 1, 1, 2, 2, 2]) == message
    assert refusal(lengths, environment=[0, 0, 0, 0, 1, 1], step=[0, 0, 0, 0, 0, 1]) == message


@pytest.mark.parametrize(
    "flags",
    [
        {"dones": [0, 1, 0, 0, 1]},
        {"terminated": [0, 1, 0, 0, 0], "truncated": [0, 0, 0, 0, 1]},
        {"truncated": [0, 1, 0, 0, 0]},
        {"episode_starts": [1, 0, 1, 0, 0]},
    ],
)
def test_a_count_of_steps_may_begin_again_with_each_episode(flags):
    assert rewards(rewards=range(5), step=[5, 6, 0, 1, 2], **flags) == [[0, 1, 2, 3, 4]]


def test_shuffled_rows_are_sorted_by_episode_only_if_steps_repeat():
    assert rewards(rewards=[4, 2, 1, 3], step=[1, 1, 0, 0], episode=[8, 7, 7, 8]) == [[1, 2, 3, 4]]
    assert rewards(rewards=[4, 2, 1, 3], step=[3, 1, 0, 2], episode=[0, 1, 1, 0]) == [[1, 2, 3, 4]]


def test_a_count_that_begins_again_in_mid_episode_begins_a_rollout():
    assert lengths(step=[1, 2, 3, 1, 2, 1, 1], dones=[0, 1, 0, 0, 0, 0, 0]) == [3, 2, 1, 1]
    steps = np.repeat([0, 1, 0, 1], 2)
    assert rewards(rewards=range(8), environment=[0, 1] * 4, step=steps) == [
        [[0, 1], [2, 3]],
        [[4, 5], [6, 7]],
    ]


def test_steps_that_repeat_in_no_order_are_refused_unless_the_user_has_said_how_to_read_them():
    assert refusal(lengths, step=[0, 0, 1, 1]) == (
        "steps repeat, in an order that cannot be followed: "
        "add a column env, episode or rollout to tell them apart, or pass --num-envs"
    )
    assert rewards(in_order=True, rewards=range(4), step=[0, 0, 1, 1]) == [[0, 1, 2, 3]]


@pytest.mark.parametrize(
    "columns",
    [
        {"step": [0, 1, 2, 4, 5, 8]},
        {"step": [5, 4, 2, 1, 0]},
        {"step": [0, 1, 2, 4, 0, 1]},
        {"step": [0, 1, 2, 4, 0, 1], "dones": [0, 0, 0, 1, 0, 0]},
    ],
)
def test_a_missing_step_is_refused(columns):
    assert refusal(lengths, **columns) == "the steps jump from 2 to 4: a row is missing"


@pytest.mark.parametrize(
    "columns",
    [
        {"step": [0, 4, 8, 12, 16]},
        {"step": [0, 1, 3, 4, 6]},
        {"step": [0, 1, 2, 4, 5], "dones": [0, 0, 1, 0, 0]},
    ],
)
def test_a_count_may_rise_in_strides_or_unevenly_or_skip_a_reset(columns):
    assert lengths(**columns) == [5]


def test_an_unsigned_count_may_begin_again():
    assert lengths(step=np.uint8([0, 1, 2, 0, 1])) == [3, 2]


def test_each_rollout_takes_its_own_rows_and_all_share_the_rest():
    assert split(rollout=[2, 1, 2], rewards=[1, 2, 3], gamma=0.5) == [
        {"rewards": [2], "gamma": 0.5},
        {"rewards": [1, 3], "gamma": 0.5},
    ]
    assert split(rollout=[1, 1, 2], kl=[5, 5, 6], step=[1, 0, 0]) == [{"kl": [5, 5]}, {"kl": [6]}]


def test_a_row_may_hold_a_whole_rollout():
    assert split(rollout=[2, 1], rewards=[GRID, GRID[::-1]], last_value=GRID[:2]) == [
        {"rewards": GRID[::-1], "last_value": [3, 4]},
        {"rewards": GRID, "last_value": [1, 2]},
    ]


def test_an_iteration_that_differs_in_every_row_only_counts_steps():
    assert lengths(rollout=[1, 2, 3]) == [3]


@pytest.mark.parametrize(
    ("last_value", "expected"),
    [
        ([7, 7, 8, 8, 7, 7], [2, 2, 2]),
        ([NAN, NAN, 7, NAN, NAN, 7], [3, 3]),
        ([7, 7, 7, 7, 7, 7], [6]),
        ([1, 2, 3, 4, 5, 6], [6]),
        ([7, 7, 8, 8, 8, 8], [6]),
        ([NAN, NAN, 7, NAN, NAN, NAN], [6]),
        ([NAN] * 6, [6]),
    ],
)
def test_a_last_value_that_changes_at_regular_intervals_parts_rollouts(last_value, expected):
    assert lengths(last_value=last_value) == expected


@pytest.mark.parametrize("last_value", [[[7, 1], [7, 1], [7, 2], [7, 2]], [[NAN, NAN], [7, NAN]] * 2])
def test_the_last_value_of_one_environment_is_enough_to_part_them(last_value):
    assert rewards(rewards=[*GRID, [7, 8]], last_value=last_value) == [GRID[:2], [[5, 6], [7, 8]]]


@pytest.mark.parametrize("name", ["rollout", "last_value"])
def test_more_than_a_thousand_rollouts_are_refused(name):
    assert len(lengths(**{name: np.repeat(range(1000), 2)})) == 1000
    message = "it holds more than the limit of 1,000 rollouts: save fewer"
    assert refusal(lengths, **{name: np.repeat(range(1001), 2)}) == message
