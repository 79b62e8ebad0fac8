import numpy as np
import pytest

from refppo.oracle.files.episodes import read_rollout
from refppo.oracle.formulas.advantages import TIME_LIMITS_UNSEEN
from tests.oracle.files.helpers import collect, refusal, tidy, without

NAN = np.nan
NO_FINALS = "The bootstrap at time limits: add next_values, with the values of the final observations."
NO_LAST = "The last step's bootstrap: add last_value, and last_done if the flags are episode_starts."


def read(**contents):
    return read_rollout(tidy({"rewards": [1, 1, 1, 1], "values": [2, 4, 6, 8]} | contents)[0])


def column(rollout, name):
    return rollout.case[name].ravel().tolist()


@pytest.mark.parametrize(
    "flags",
    [
        {"terminated": [0, 1, 0, 0], "truncated": [0, 0, 0, 1]},
        {"terminated": [0, 1, 0, 0], "dones": [0, 1, 0, 1]},
        {"truncated": [0, 0, 0, 1], "dones": [0, 1, 0, 1]},
        {"terminated": [0, 1, 0, 0], "episode_starts": [1, 0, 1, 0], "last_done": 1},
    ],
)
def test_any_two_kinds_of_flag_say_how_each_step_ended(flags):
    rollout = read(**flags)
    assert (column(rollout, "terminated"), column(rollout, "truncated")) == ([0, 1, 0, 0], [0, 0, 0, 1])
    assert rollout.gaps == [NO_FINALS]


@pytest.mark.parametrize("flags", [{"dones": [0, 1, 0, 0]}, {"terminated": [0, 1, 0, 0]}])
def test_one_kind_of_flag_means_termination_and_hides_time_limits(flags):
    rollout = read(**flags, last_value=9)
    assert (column(rollout, "terminated"), column(rollout, "truncated")) == ([0, 1, 0, 0], [0, 0, 0, 0])
    assert (column(rollout, "next_values"), rollout.gaps) == ([4, 6, 8, 9], [TIME_LIMITS_UNSEEN])
    assert rollout.unprovable == []


def test_a_last_step_that_terminated_needs_no_last_value():
    assert read(terminated=[0, 0, 0, 1], truncated=[0, 0, 0, 0]).gaps == []


def test_without_last_done_the_last_step_may_have_ended_its_episode():
    rollout = read(episode_starts=[1, 0, 1, 0], last_value=9)
    assert column(rollout, "terminated") == [0, 1, 0, 0]
    np.testing.assert_equal(column(rollout, "next_values"), [4, 6, 8, NAN])
    assert (rollout.gaps, rollout.unprovable) == ([TIME_LIMITS_UNSEEN, NO_LAST], ["bootstrap-dropped"])
    assert read(episode_starts=[1, 0, 1, 0], last_value=9, last_done=0).gaps == [TIME_LIMITS_UNSEEN]


def test_a_file_without_flags_is_one_episode_and_says_so():
    rollout = read(last_value=9)
    assert column(rollout, "terminated") == column(rollout, "truncated") == [0, 0, 0, 0]
    assert rollout.gaps == ["Episode ends: the file has no flags, so it was read as having none."]


def test_a_mask_without_flags_is_ambiguous():
    message = "mask may mean 1 - dones or valid tokens: give dones, or call it response_mask"
    assert refusal(read, mask=[1, 0, 1, 1]) == message


def test_a_mask_counts_only_if_it_has_the_rollouts_shape():
    assert column(read(dones=[0] * 4, mask=[1, 0, 1, 1]), "mask") == [1, 0, 1, 1]
    assert "mask" not in read(dones=[0] * 4, mask=[1, 0]).case


def test_absent_values_are_zero():
    assert column(read(values=None), "values") == [0, 0, 0, 0]


@pytest.mark.parametrize(
    "name", ["values", "next_values", "terminated", "truncated", "dones", "episode_starts", "returns"]
)
def test_an_array_of_another_length_is_refused(name):
    assert refusal(read, **{name: [0, 0]}) == f"{name} has shape [2, 1], but rewards [4, 1]"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (None, [4, NAN, 8, 9]),
        ([3, 5, 0, 1], [3, 5, 0, 1]),
        ([np.inf, 5, NAN, NAN], [4, 5, 8, 9]),
        ([0, 5, 0, 0], [4, 5, 8, 9]),
        ([0, 5, 0, 1], [4, 5, 8, 9]),
    ],
)
def test_next_values_are_the_files_or_else_the_next_rows(given, expected):
    rollout = read(truncated=[0, 1, 0, 0], last_value=9, next_values=given)
    np.testing.assert_equal(column(rollout, "next_values"), expected)


@pytest.mark.parametrize(
    ("values", "expected"), [([1, 0, 2, 0], [0, 5, 0, 1]), ([1, 0, 2, 3], [0, 5, 3, NAN])]
)
def test_zeros_are_believed_only_where_the_critic_is_zero(values, expected):
    rollout = read(values=values, truncated=[0, 1, 0, 0], next_values=[0, 5, 0, 1])
    np.testing.assert_equal(column(rollout, "next_values"), expected)


@pytest.mark.parametrize(
    ("rewards", "expected"), [([1, 0, 1, 0], ["bootstrap-from-reset-obs"]), ([1, 0, 1, 1], [])]
)
def test_episodes_that_all_begin_without_a_reward_may_begin_with_fillers(rewards, expected):
    assert read(rewards=rewards, dones=[1, 0, 1, 0]).unprovable == expected


@pytest.mark.parametrize(("next_values", "doubted"), [([3, 5, 7, 9], False), ([3, 5, 6.9, 9], True)])
def test_next_values_are_doubted_if_they_are_not_even_halfway_to_the_next_rows(next_values, doubted):
    doubt = (
        "next_values: within an episode they are far from the next row's values, so one of the two is wrong, "
        "or the rows are not an environment's steps in order. See --layout and --num-envs."
    )
    assert read(next_values=next_values).doubts == [doubt] * doubted
    assert read(next_values=next_values, dones=[0, 0, 1, 0]).doubts == []


def unknown(data):
    return np.isnan(read_rollout(data).case["next_values"])


@pytest.mark.parametrize("rows_on", [0, 1])
def test_final_values_that_only_repeat_a_neighbours_are_unknown(rows_on):
    data = without(collect(), "last_value")
    data["truncated"][-1] = True
    limits = data["truncated"] & ~data["terminated"]
    limits[len(limits) - rows_on :] = False  # the last row has no next
    data["next_values"][limits] = np.roll(data["values"], -rows_on, axis=0)[limits]
    assert np.array_equal(unknown(data), limits)
    data["next_values"][*np.argwhere(limits)[0]] = 7
    assert not unknown(data).any()


def test_last_values_that_only_repeat_the_last_rows_are_unknown():
    data = without(collect(), "next_values", "truncated")
    data["terminated"][-1] = [False, True, False]
    data["last_value"] = data["values"][-1]
    assert np.argwhere(unknown(data)).tolist() == [[23, 0], [23, 2]]


def test_in_a_short_file_a_repeated_value_may_be_an_accident():
    assert column(read(last_value=8), "next_values") == [4, 6, 8, 8]
