import numpy as np
import pytest

from tests.oracle.files.helpers import refusal, tidy


def tidied(layout=None, **contents):
    return {name: np.asarray(value).tolist() for name, value in tidy(contents, layout)[0].items()}


def test_float32_is_not_copied_and_smaller_types_are_widened():
    values = np.ones((3, 2), np.float32)
    arrays, _ = tidy({"values": values, "rewards": values.astype(np.int8), "adv": values.astype(float)})
    assert np.shares_memory(arrays["values"], values)
    assert (arrays["rewards"].dtype, arrays["advantages"].dtype) == (np.float32, np.float64)


@pytest.mark.parametrize("gamma", [np.float32(0.99), [0.99, 0.99], [[np.nan, 0.99]]])
def test_a_scalar_may_be_float32_repeated_or_given_once(gamma):
    assert tidied(gamma=gamma) == {"gamma": 0.99}


def test_the_edges_of_each_range_and_any_result_are_allowed():
    scalars = {
        "gamma": 1,
        "gae_lambda": 0,
        "clip_range": 0.5,
        "value_clip_range": 10,
        "minibatch_size": 64,
    }
    scalars |= {"policy_loss": -2, "value_loss": np.inf, "kl": -1, "clip_fraction": 0}
    assert tidied(**scalars) == scalars


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"gamma": [0.5, 0.25]}, "gamma must be one number, but runs from 0.25 to 0.5"),
        ({"gamma": 1.5}, "gamma must be between 0 and 1, not 1.5"),
        ({"lam": -0.5}, "gae_lambda must be between 0 and 1, not -0.5"),
        ({"clip": 0.0}, "clip_range must be finite and above 0, not 0"),
        ({"clip": np.inf}, "clip_range must be finite and above 0, not inf"),
        ({"dones": [[0, 1], [2.0, 3]]}, "dones[1, 0] is 2, where it must be 0 or 1"),
        ({"values": [0, np.inf]}, "values[1, 0] is inf, where it must be a finite number"),
        ({"mask": [0, 0]}, "the mask leaves no sample to check"),
    ],
)
def test_a_number_that_cannot_be_meant_is_refused_by_name(contents, message):
    assert refusal(tidy, contents) == message


@pytest.mark.parametrize(
    "name", ["advantages", "returns", "standardized", "ratios", "next_values", "last_value"]
)
def test_outputs_and_next_values_may_be_missing_in_places(name):
    assert np.isnan(tidied(**{name: [np.nan]})[name])


@pytest.mark.parametrize("name", ["terminated", "mask", "response_mask", "fillers"])
def test_flags_become_booleans(name):
    assert tidy({name: [0.0, 1.0]})[0][name].dtype == bool


def test_beside_next_done_dones_mark_first_steps():
    arrays, notes = tidy({"dones": [1, 0], "next_done": 1})
    np.testing.assert_equal(arrays, {"episode_starts": [[True], [False]], "last_done": [[True]]})
    assert notes == ["dones was read as episode_starts, as CleanRL stores it."]
    assert tidy({"next_done": 1})[1] == []


@pytest.mark.parametrize("last_done", [[0, 1], [[0, 1]] * 3])
def test_beside_last_done_dones_mark_first_steps(last_done):
    dones = [[1, 1], [0, 1], [0, 0]]
    arrays, notes = tidy({"rewards": dones, "dones": dones, "last_done": last_done})
    np.testing.assert_equal(arrays, {"rewards": dones, "episode_starts": dones, "last_done": [0, 1]})
    assert notes == ["Beside last_done, dones was read as episode_starts. If not, pass --dones-mark ends."]


def test_beside_episode_starts_one_done_for_each_environment_is_the_last():
    starts = [[1, 1], [0, 1], [0, 0]]
    arrays, notes = tidy({"rewards": starts, "episode_starts": starts, "dones": [0, 1]})
    np.testing.assert_equal(arrays, {"rewards": starts, "episode_starts": starts, "last_done": [0, 1]})
    assert notes == ["Beside episode_starts, dones was read as last_done, as Stable-Baselines3 names it."]


@pytest.mark.parametrize(
    "others",
    [
        {"last_done": [0, 0, 1]},
        {"episode_starts": [1, 0, 1], "last_done": 0},
        {"episode_starts": [1, 0, 1, 0]},
    ],
)
def test_dones_mark_ends_beside_a_flag_of_the_step_before(others):
    arrays, notes = tidy({"dones": [0, 1, 0]} | others)
    assert (arrays["dones"].tolist(), notes) == ([[False], [True], [False]], [])


def test_a_next_value_in_each_row_is_that_steps():
    assert tidied(r=[1, 2], next_value=[3, 4]) == {"rewards": [[1], [2]], "next_values": [[3], [4]]}


def test_batch_major_arrays_are_turned_if_they_show_it_or_the_user_says_so():
    turned = {"rewards": [[1], [2]], "last_value": [3]}
    assert tidied(rewards=[[1, 2]], last_value=3) == turned
    assert tidied("batch-major", rewards=[[1, 2]]) == {"rewards": [[1], [2]]}
    assert tidy({"rewards": [[1, 2]]}, "batch-major")[1] == ["The arrays were read as [N, T]."]
    assert "has 1 entries" in refusal(tidied, "time-major", rewards=[[1, 2]], last_value=3)


def test_tokens_are_never_turned_and_their_mask_is_the_mask():
    found = tidied("batch-major", rewards=[[1, 2]], response_mask=[[1, 0]])
    assert found == {"rewards": [[1, 2]], "response_mask": [[True, False]], "mask": [[True, False]]}


def test_a_mask_that_only_restates_dones_is_dropped():
    assert tidied(dones=[0, 1], mask=[1, 0]).keys() == {"dones"}
    assert tidied(dones=[0, 1], mask=[1, 1]).keys() == {"dones", "mask"}


def test_fillers_do_not_count():
    assert tidied(fillers=[0, 1])["mask"] == [[True], [False]]


def test_a_mask_still_leaves_out_its_samples_beside_fillers():
    assert tidied(fillers=[0, 1, 0], mask=[1, 1, 0])["mask"] == [[True], [False], [False]]


def test_a_mask_of_another_shape_is_not_combined_with_fillers():
    assert tidied(fillers=[0, 1], mask=[[0, 1], [1, 1]])["mask"] == [[True], [False]]


@pytest.mark.parametrize("mask", [[1, 0, 1], [1, 1, 0], [1, 0, 0]])
def test_a_mask_that_restates_either_kind_of_ending_or_both_is_dropped(mask):
    assert "mask" not in tidied(terminated=[0, 1, 0], truncated=[0, 0, 1], dones=[0], mask=mask)


def test_a_note_says_how_many_samples_a_mask_leaves_out():
    assert tidy({"mask": [0] * 1200 + [1]})[1] == ["The mask leaves out 1,200 of 1,201 samples."]
    assert tidy({"mask": [1, 1]})[1] == []


@pytest.mark.parametrize(
    ("others", "dones_mark", "name"), [({"next_done": 1}, "ends", "dones"), ({}, "starts", "episode_starts")]
)
def test_the_user_has_the_last_word_on_what_dones_mark(others, dones_mark, name):
    arrays, _ = tidy({"dones": [1, 0]} | others, dones_mark=dones_mark)
    assert arrays.keys() - {"last_done"} == {name}


@pytest.mark.parametrize(
    ("layout", "rewards"), [(None, [1, 4, 2, 5, 3, 6]), ("batch-major", [1, 2, 3, 4, 5, 6])]
)
def test_flat_arrays_are_dealt_to_as_many_environments_as_the_user_says(layout, rewards):
    arrays, _ = tidy({"rewards": rewards}, layout, num_envs=2)
    assert arrays["rewards"].tolist() == [[1, 4], [2, 5], [3, 6]]


def test_a_number_of_environments_means_nothing_without_rewards():
    assert tidy({"values": [1, 2]}, num_envs=2)[0]["values"].tolist() == [[1], [2]]


def test_a_column_of_truth_values_is_a_number_too():
    assert tidied(gamma=[True, True]) == {"gamma": 1}


def test_each_step_of_the_reading_has_its_note():
    contents = {"rewards": [[1, 2]] * 2, "values": [1, 2, 3, 4], "dones": [[0, 1]] * 2}
    _, notes = tidy(contents, "batch-major", dones_mark="starts")
    assert [note.split()[0] for note in notes] == ["Flat", "dones", "The"]
