import numpy as np
import pytest

from refppo.oracle.files.columns import named
from tests.oracle.files.helpers import refusal


def kept(**contents):
    return {name: array.tolist() for name, array in named(contents).arrays.items()}


def test_other_names_are_ours_and_the_rest_is_ignored():
    arrays, spelled, ignored = named({"Reward": [1], "lam": 0.5, "gamma": None, "obs": [[1], []]})
    assert (arrays, ignored) == ({"rewards": [1], "gae_lambda": 0.5}, ["gamma", "obs"])
    assert spelled == {"rewards": "Reward", "gae_lambda": "lam"}


def test_an_array_of_numbers_is_not_copied():
    values = np.ones(3, np.float32)
    assert named({"values": values}).arrays["values"] is values


def test_two_names_for_one_array_must_agree():
    assert kept(adv=[[1, 2]], b_advantages=[1, 2]) == {"advantages": [[1, 2]]}
    assert np.isnan(kept(adv=[np.nan], gae=[np.nan])["advantages"])
    assert (
        refusal(kept, adv=[1, 2], gae=[1, 3]) == "'adv' and 'gae' both mean advantages, but differ: keep one"
    )


@pytest.mark.parametrize(
    "names", [("step", "t"), ("env", "worker"), ("episode", "ep"), ("rollout", "update")]
)
def test_of_two_labels_for_one_thing_the_first_counts(names):
    arrays, _, ignored = named(dict(zip(names, ([1, 2], [5, 3]))))
    assert ([*map(list, arrays.values())], ignored) == ([[1, 2]], [names[1]])


@pytest.mark.parametrize(
    "contents",
    [
        {"gae": True},
        {"start": "2026-01-01 10:00"},
        {"reward": 123.5},
        {"env": np.array("CartPole-v1")},
        {"clip": True},
        {"kl": None},
        {"clip_range_vf": [None, None]},
        {"gamma": [np.nan]},
        {"env_id": ["CartPole-v1"] * 2},
        {"iteration": [7, 7]},
        {"episode": [1, None, 2]},
        {"step": ["noon", "night"]},
        {"actions": [{"turn": 1}]},
        {"logits": []},
    ],
    ids=str,
)
def test_what_only_shares_a_name_with_an_array_is_ignored(contents):
    assert named(contents) == ({}, {}, [*contents])


@pytest.mark.parametrize("name", ["kl", "last_value", "next_values", "log_std", "std"])
def test_some_things_may_be_one_number(name):
    assert kept(**{name: 0.5}) == {name: 0.5}


def test_the_last_flag_may_be_one_truth_value_and_a_result_not_a_number():
    np.testing.assert_equal(kept(last_done=True, kl=np.nan), {"last_done": True, "kl": np.nan})


@pytest.mark.parametrize("name", ["environment", "rollout"])
def test_groups_may_be_named_in_words_and_numbers_keep_their_order(name):
    assert kept(**{name: ["b", "a", None, "b"]}) == {name: [2, 1, 0, 2]}
    assert kept(**{name: [10, 9]}) == {name: [10, 9]}


def test_a_tensor_is_detached():
    class Tensor(list):
        def detach(self):
            return [1]

    assert kept(values=Tensor()) == {"values": [1]}


def test_numbers_in_text_and_nulls_are_read():
    np.testing.assert_equal(kept(gamma="0.5", adv=[None, 1]), {"advantages": [np.nan, 1], "gamma": 0.5})


@pytest.mark.parametrize("value", [[[1], [2, 3]], ["one"], [1j], [10**400], [{}]])
def test_what_is_no_array_of_real_numbers_is_refused(value):
    assert refusal(kept, r=value) == "'r' is not a rectangular array of numbers"


def test_an_empty_array_is_refused():
    assert refusal(kept, r=[]) == "'r' is empty"


def test_an_array_over_the_limit_is_refused_before_it_is_copied():
    assert named({"r": np.broadcast_to(0, 134_217_728)}).ignored == []
    message = "'r' has more than the limit of 134,217,728 numbers: save fewer steps"
    assert refusal(named, {"r": np.broadcast_to(0, 134_217_729)}) == message


def test_numbered_dimensions_become_the_last_axis_in_the_order_of_their_numbers():
    contents = {"logit_10": [[5, 6]], "logit_9": [[3, 4]], "logit_0": [[1, 2]], "action[0]": [7], "r2": [8]}
    assert kept(**contents) == {"logits": [[[1, 3, 5], [2, 4, 6]]], "actions": [[7]]}


def test_dimensions_that_are_text_or_stand_beside_the_whole_are_ignored():
    arrays, _, ignored = named({"action_0": ["jump"], "mean": [1], "mean_0": [2]})
    assert (arrays, ignored) == ({"mean": [1]}, ["mean_0", "action"])


def test_an_epoch_is_a_rollout():
    assert kept(Epoch=[1, 2], epochs=[3, 4]) == {"rollout": [1, 2]}


@pytest.mark.parametrize("name", ["actions", "mean", "log_std", "std", "logits", "action_mask"])
def test_each_part_of_a_distribution_may_come_in_numbered_columns(name):
    assert kept(**{f"{name}_0": [1], f"{name}_1": [0]}) == {name: [[1, 0]]}
