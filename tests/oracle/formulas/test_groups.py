"""Expected values come from paper, or from the `statistics` module on one group at a time."""

from collections import Counter
from math import inf, nan, sqrt
from statistics import fmean, pstdev, stdev, variance

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from refppo import oracle
from refppo.oracle.adapter import Adapter
from refppo.oracle.binding import bind
from refppo.oracle.cases import make_cases, settings
from refppo.oracle.formula import TABLE, Form
from refppo.oracle.formulas.groups import ALL, GROUPS
from tests.oracle.helpers import QUARTERS, names, refuses

REWARDS = [0.5, 2, 3, -4, 1, 4, 3.5, -2, -3, -0.25, 2.5, 0]
BLOCKS = [0] * 4 + [1] * 4 + [2] * 4
UNEVEN = [0, 1, 2, 0, 1, 0, 0, 2, 1, 0, 1, 0]  # of 6, 4 and 2
LENGTHS = [1, 3, 2, 2, 1, 1, 3, 2, 3, 1, 2, 3]
ONE_GROUP = [0] * 12
SECOND_DROPPED = [place != 1 for place in range(12)]


def batch(rewards=REWARDS, ids=BLOCKS, **others):
    case = {
        "rewards": np.array(rewards, float),
        "draws": np.array(ids),
        "size": 2,
        "kept": np.full(len(ids), True),
        "extra_tokens": np.array(LENGTHS[: len(ids)]) - 1,
        "asked": {"rewards", "group_ids", "mask"},
    }
    return case | {name: np.array(value) for name, value in others.items()}


def form(name, number=0, value=None):
    (variant,) = (each for each in GROUPS.variants if each.name == name)
    return Form(variant, number, value)


def computed(case, *forms, step="advantages"):
    return GROUPS.compute(step, case, GROUPS.in_order(forms))


def in_each_form(name, case):
    return [computed(case, each) for each in GROUPS.forms(case) if each.variant.name == name]


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-13)


def per_group(rule, rewards=REWARDS, ids=BLOCKS):
    """`rule` gets a reward and the rewards of its group."""
    groups = {own: [reward for reward, each in zip(rewards, ids) if each == own] for own in ids}
    return [rule(reward, groups[own]) for reward, own in zip(rewards, ids)]


def centered(reward, group):
    return reward - fmean(group)


def z_score(reward, group, std=stdev, epsilon=1e-6):
    return centered(reward, group) / (std(group) + epsilon) if len(group) > 1 else 0


def others(reward, group):
    place = group.index(reward)
    return group[:place] + group[place + 1 :]


def whitened(numbers, counts, std=stdev):
    return [z_score(number, np.repeat(numbers, counts).tolist(), std) for number in numbers]


# The definition


@pytest.mark.parametrize("ids", [BLOCKS, UNEVEN])
def test_each_reward_is_standardised_within_its_group(ids):
    assert_close(computed(batch(ids=ids)), per_group(z_score, ids=ids))


def test_a_group_of_one_has_no_advantage():
    assert_close(computed(batch([1, 7, 3, 5], [0, 1, 0, 0])), np.array([-2, 0, 0, 2]) / (2 + 1e-6))


def test_a_tie_has_exactly_no_advantage_though_its_sum_rounds():
    case = batch([5, 8, 0.1, 0.1, 0.1], [0, 0, 1, 1, 1])
    assert computed(case)[2:].tolist() == [0, 0, 0]
    assert computed(case, step="tied").tolist() == [False, False, True, True, True]


def test_a_dropped_response_is_neither_judged_nor_counted():
    case = batch([1, 100, 3, 5], [0] * 4, kept=[True, False, True, True])
    assert_close(computed(case)[computed(case, step="judged")], np.array([-2, 0, 2]) / (2 + 1e-6))


def test_no_response_is_dropped_from_a_group_that_would_keep_fewer_than_three():
    kept = [True, False, True, True, True, False, False, True]
    mask = computed(batch(REWARDS[:8], BLOCKS[:8], kept=kept), step="mask")
    assert mask.tolist() == [True, False, True, True, True, True, True, True]


@given(
    st.lists(st.tuples(st.integers(-40, 40), st.integers(0, 3)), min_size=2, max_size=12),
    st.integers(-100, 100),
)
def test_any_batch_is_standardised_by_group_whatever_is_added_to_each_group(responses, shift):
    rewards, ids = map(list, zip(*responses))
    shifted = np.add(rewards, shift * np.array(ids))
    assert_close(computed(batch(shifted, ids)), per_group(z_score, rewards, ids))


# What a function is given, and what it may return


def adapter_of(function):
    return Adapter(bind(function, ALL)[0])


def given_to(function, case):
    adapter = adapter_of(function)
    return {name: np.asarray(value).tolist() for name, value in adapter.inputs(adapter.seen(case)).items()}


def drawn(size=2):
    return batch([1, 2, 3, 4, 5, 6], [5, 0, 5, 5, 2, 5]) | {"size": size}


def test_ids_alone_are_uneven_and_count_from_0_without_a_gap():
    assert given_to(lambda rewards, group_ids, mask, lengths: 0, drawn()) == {
        "rewards": [1, 2, 3, 4, 5, 6],
        "group_ids": [2, 0, 2, 2, 1, 2],
        "mask": [True] * 6,
        "lengths": [1, 3, 2, 2, 1, 1],
    }


def test_ids_beside_a_size_are_interleaved_and_even():
    inputs = given_to(lambda rewards, group_ids, group_size: 0, drawn())
    assert (inputs["group_ids"], inputs["group_size"]) == ([1, 0, 1, 2, 0, 2], 2)


def test_equal_draws_keep_their_order_so_that_every_machine_makes_the_same_groups():
    case = batch(np.zeros(64), np.arange(64) % 2) | {"asked": {"group_ids", "group_size"}}
    assert computed(case, step="group_ids").tolist() == [n // 4 + 16 * (n % 2) for n in range(64)]


def test_a_size_alone_means_contiguous_groups():
    adapter = adapter_of(lambda rewards, group_size, mask, lengths: 0)
    assert computed(adapter.seen(drawn(3)), step="group_ids").tolist() == [0, 0, 0, 1, 1, 1]


def test_a_size_that_does_not_divide_the_batch_gives_one_group():
    assert given_to(lambda rewards, group_size: 0, drawn(4))["group_size"] == 6


def test_grouped_rewards_have_a_row_for_each_prompt():
    assert given_to(lambda grouped_rewards, group_size: 0, drawn()) == {
        "grouped_rewards": [[1, 2], [3, 4], [5, 6]],
        "group_size": 2,
    }


def test_rows_are_not_offered_beside_ids_which_they_would_contradict():
    assert set(given_to(lambda **inputs: 0, drawn())) == {
        "rewards",
        "group_ids",
        "group_size",
        "mask",
        "lengths",
    }


def test_no_input_is_listed_as_both_needed_and_optional():
    assert not any({*formula.needs} & {*formula.extras} for formula in ALL)


def test_nothing_flat_is_offered_beside_rows():
    with pytest.raises(oracle.InputError, match="has no input called mask"):
        bind(lambda grouped_rewards, mask: 0, ALL)


def test_a_function_must_be_told_the_groups():
    offer = "rewards, group_ids, group_size, mask, lengths, grouped_rewards"
    with refuses(f"group_advantages needs a parameter for group_ids: it offers {offer}"):
        bind(lambda rewards: 0, ALL)


def test_only_a_function_that_takes_a_mask_has_responses_dropped():
    case = batch(ids=ONE_GROUP, kept=SECOND_DROPPED)
    with_mask, without = (
        computed(adapter_of(function).seen(case), step="mask").tolist()
        for function in (lambda rewards, group_ids, mask: 0, lambda rewards, group_ids: 0)
    )
    assert (with_mask, without) == (SECOND_DROPPED, [True] * 12)


@pytest.mark.parametrize(
    "function",
    [
        lambda grouped_rewards: grouped_rewards,
        lambda grouped_rewards: [*grouped_rewards],
        lambda grouped_rewards: (grouped_rewards, "statistics"),
        lambda rewards, group_size: (rewards, "statistics"),
    ],
)
def test_the_advantages_are_read_from_rows_or_from_the_first_of_several_results(function):
    assert adapter_of(function).run(drawn()).answer["advantages"].tolist() == [1, 2, 3, 4, 5, 6]


def test_further_results_are_known_to_be_unread():
    assert adapter_of(lambda grouped_rewards: (grouped_rewards, 0)).unread(drawn()) == ["result[1]"]


def test_flat_rewards_need_flat_advantages():
    trial = adapter_of(lambda rewards, group_size: rewards.reshape(3, 2)).run(drawn())
    assert trial.error == "ValueError: advantages has shape [3, 2] where [6] is expected"


def test_a_wrong_number_is_placed_by_its_response():
    trial = adapter_of(lambda rewards, group_ids: np.array([0, 0, 1])).run(batch([2, 2, 2], [0, 0, 0]))
    assert [each.place for each in trial.differences(())] == [{"response": 2}]


def test_there_are_no_vectors_since_the_groups_depend_on_what_a_function_takes():
    assert all(formula.has_vectors is False for formula in ALL)


# The methods


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("population-std", lambda reward, group: z_score(reward, group, pstdev)),
        ("batch-std", lambda reward, group: centered(reward, group) / (stdev(REWARDS) + 1e-6)),
        ("dr-grpo", centered),
        ("rloo", lambda reward, group: centered(reward, others(reward, group))),
        ("normalise-wrong-divisor", lambda reward, group: z_score(reward, group, variance)),
        ("advantage-sign", lambda reward, group: -z_score(reward, group)),
    ],
)
def test_a_variant_with_one_form_follows_its_definition(name, rule):
    assert_close(in_each_form(name, batch(ids=UNEVEN)), [per_group(rule, ids=UNEVEN)])


@pytest.mark.parametrize("name", ["rloo", "leave-one-out-std", "population-std"])
def test_a_group_of_one_has_no_advantage_by_other_methods_either(name):
    assert computed(batch([7, 1, 3], [0, 1, 1]), form(name))[0] == 0


def test_the_others_alone_give_the_mean_and_the_scale_and_if_they_tie_there_is_no_scale():
    expected = [-1 / (sqrt(3) + 1e-6)] * 3 + [3]
    assert_close(computed(batch([0.1, 0.1, 0.1, 3.1], [0] * 4), form("leave-one-out-std")), expected)


def test_in_a_pair_the_one_other_reward_has_no_scale():
    assert_close(computed(batch([1, 4], [0, 0]), form("leave-one-out-std")), [-3, 3])


def test_opo_weighs_the_baseline_by_length():
    # The lengths are 1, 3, 2 and 2, so the baselines are (2 + 18) / 4 and (2 + 8) / 4.
    assert_close(computed(batch([2, 6, 1, 4], [0, 0, 1, 1]), form("opo")), [-3, 1, -1.5, 1.5])


def test_reinforce_standardises_the_centered_rewards_over_responses_or_over_tokens():
    expected = [whitened(per_group(centered), counts) for counts in (1, LENGTHS)]
    assert_close(in_each_form("reinforce-baseline", batch()), expected)


def test_reinforce_clips_before_it_standardises_and_may_divide_by_the_count():
    forms = form("reinforce-baseline"), form("advantages-clipped", value=2), form("population-std")
    assert_close(computed(batch(), *forms), whitened(np.clip(per_group(centered), -2, 2), 1, pstdev))


def test_advantages_may_be_standardised_again_over_responses_or_tokens_by_either_variance():
    first = per_group(z_score)
    expected = [whitened(first, counts, std) for counts in (1, LENGTHS) for std in (pstdev, stdev)]
    assert_close(in_each_form("whitened-advantages", batch()), expected)


def test_a_dropped_response_is_left_out_of_the_statistics_of_the_batch_too():
    std = stdev(np.compress(SECOND_DROPPED, REWARDS).tolist())
    assert_close(computed(batch(kept=SECOND_DROPPED), form("batch-std"))[4], (1 - 1.625) / (std + 1e-6))


@pytest.mark.parametrize(
    "name", ["batch-std", "dr-grpo", "rloo", "leave-one-out-std", "opo", "reinforce-baseline"]
)
def test_another_method_is_named_in_place_of_grpo(name):
    assert [each.name for each in GROUPS.methods(batch(), (form(name),))] == [name]


def test_the_definition_is_the_convention_grpo():
    (method,) = GROUPS.methods(batch(), ())
    assert (method.name, TABLE[method]) == ("grpo", ["group_advantages"])


# Conventions and settings


def test_a_dropped_response_may_still_count():
    case = batch(kept=SECOND_DROPPED)
    assert_close(in_each_form("masked-responses-counted", case), [per_group(z_score)])


def test_a_group_of_one_may_keep_its_reward():
    expected = [-2 / (2 + 1e-6), 7, 0, 2 / (2 + 1e-6)]
    assert_close(in_each_form("lone-reward-kept", batch([1, 7, 3, 5], [0, 1, 0, 0])), [expected])


def test_advantages_are_clipped_on_both_sides_at_the_usual_bounds():
    case = batch([-100, 0.5, 99.5], [0] * 3) | {"divisor": np.ones(3)}
    expected = [[-bound, 0.5, bound] for bound in (1, 3, 5, 10, 50)]
    assert_close(in_each_form("advantages-clipped", case), expected)


def divisors(name, std):
    """Under each form, for the rewards -std, 0 and std."""
    with np.errstate(divide="ignore"):
        return [std / each[2] for each in in_each_form(name, batch([-std, 0, std], [0] * 3))]


def test_the_usual_epsilons_need_no_fitting():
    usual = np.array([1e-12, 1e-9, 1e-8, 1e-5, 1e-4, 1e-3, 0.03, 0.1])
    np.testing.assert_allclose(divisors("own-epsilon", 1e-12), 1e-12 + usual)


FLOORS = [1e-12, 1e-8, 1e-6, 1e-4, 1e-2]


def test_an_epsilon_under_the_root_is_added_to_the_variance():
    assert_close(divisors("epsilon-under-root", 1e-5), [sqrt(1e-10 + floor) for floor in FLOORS])


def test_a_floor_under_the_variance_is_added_to_the_std_as_well():
    expected = [max(1e-5, sqrt(floor)) + floor for floor in FLOORS]
    assert_close(divisors("variance-floored", 1e-5), expected)


def test_a_std_below_the_floor_is_raised_or_ignored_or_leaves_no_advantage():
    assert_close(divisors("std-floor", 1e-5), [1e-5] * 9 + [1e-4, 1, inf, 1e-2, 1, inf])


@pytest.mark.parametrize(("std", "divisor"), [(2.9, 1), (3, 3)])
def test_a_std_at_the_floor_is_not_below_it(std, divisor):
    assert_close(computed(batch([-std, 0, std], [0] * 3), form("std-floor", 1, 3))[2], std / divisor)


# Faults


def test_rewards_may_be_clipped_on_the_way_in():
    rewards = [-20_000, 0.5, 30, 20_000]
    clipped = [np.clip(rewards, -bound, bound).tolist() for bound in (1, 10, 10_000)]
    expected = [per_group(z_score, each, [0] * 4) for each in clipped]
    assert_close(in_each_form("input-clipped", batch(rewards, [0] * 4)), expected)


def test_groups_may_be_taken_from_the_rows_or_the_columns_of_either_reshape():
    layouts = [BLOCKS, [0, 1, 2] * 4, [0, 1, 2, 3] * 3, sorted([0, 1, 2, 3] * 3)]
    expected = [per_group(z_score, ids=ids) for ids in layouts]
    assert_close(in_each_form("groups-mixed-up", batch(ids=UNEVEN))[::2], expected)


def test_a_response_that_the_wrong_groups_leave_alone_gets_0_or_nan():
    pair = [-1 / (sqrt(2) + 1e-6), 1 / (sqrt(2) + 1e-6)]
    found = in_each_form("groups-mixed-up", batch([1, 3, 4, 6, 9], [0, 1, 0, 1, 0]))
    assert_close(found[:2], [[*pair, *pair, 0], [*pair, *pair, nan]])


def test_one_baseline_for_the_batch_is_scaled_by_the_batch_or_not_at_all_or_by_the_group():
    expected = [
        per_group(z_score, ids=ONE_GROUP),
        per_group(centered, ids=ONE_GROUP),
        per_group(lambda reward, group: centered(reward, REWARDS) / (stdev(group) + 1e-6)),
    ]
    assert_close(in_each_form("batch-baseline", batch())[:3], expected)


@pytest.mark.parametrize(("ids", "used"), [(BLOCKS, BLOCKS), (UNEVEN, ONE_GROUP)])
def test_the_batch_may_stand_in_only_for_groups_that_differ_in_size(ids, used):
    assert_close(computed(batch(ids=ids), form("batch-baseline", 3)), per_group(z_score, ids=used))


def test_code_that_never_forms_groups_follows_no_method():
    methods = [GROUPS.methods(batch(), (form("batch-baseline", number),)) for number in range(4)]
    assert [[each.name for each in some] for some in methods] == [[], [], ["grpo"], ["grpo"]]


def test_tiled_statistics_are_both_of_another_group_or_just_the_mean():
    # The means are 2 and 8, and the standard deviations 1 and 3.
    case = batch([1, 2, 3, 5, 8, 11], [0, 0, 0, 1, 1, 1])
    differences = np.array([1 - 2, 2 - 8, 3 - 2, 5 - 8, 8 - 2, 11 - 8])
    expected = differences / (np.array([[1, 3, 1, 3, 1, 3], [1, 1, 1, 3, 3, 3]]) + 1e-6)
    assert_close(in_each_form("statistics-tiled", case), expected)


def test_tiled_means_may_go_with_the_std_of_the_batch():
    case, forms = batch([1, 3, 5, 7], [0, 0, 1, 1]), (form("statistics-tiled", 1), form("batch-std"))
    assert_close(computed(case, *forms), np.array([-1, -3, 3, 1]) / (sqrt(20 / 3) + 1e-6))


def test_without_a_baseline_the_rewards_are_scaled_or_left_as_they_are():
    expected = [np.array([1, 3, 5]) / (2 + 1e-6), [1, 3, 5]]
    assert_close(in_each_form("baseline-missing", batch([1, 3, 5], [0] * 3)), expected)


def test_rewards_that_are_whitened_over_the_batch_do_not_lack_a_baseline():
    case = batch([1, 3, 5], [0] * 3)
    assert_close(computed(case, form("whitened-advantages"), form("baseline-missing", 1)), [1, 3, 5])


def test_only_a_group_of_one_gets_nan_for_want_of_a_std():
    assert_close(in_each_form("normalise-one-sample", batch([2, 7, 2], [0, 1, 0])), [[0, nan, 0]])


# Roundings


def excused(answer, case, *forms):
    """Which numbers of an answer the variants take as they are."""
    found = computed(case | {"answered": {"advantages": np.array(answer)}}, *forms)
    return np.isclose(found, answer, rtol=0, atol=0, equal_nan=True).tolist()


def tie_beside_a_spread(**others):
    return batch([2, 2, 2, 2, 1, 2, 3], [0, 0, 0, 0, 1, 1, 1], **others)


def test_a_residue_is_less_than_a_tenth_and_lies_in_a_tie():
    answer, case = [0.0999, -0.0999, 0.1, -0.1, -1.01, 0.01, 1.01], tie_beside_a_spread(rounds=True)
    assert excused(answer, case, form("tie-residue")) == [True] * 2 + [False] * 5


def test_a_tie_whose_mean_is_exact_leaves_no_residue():
    assert not any(excused([0.01] * 7, tie_beside_a_spread(), form("tie-residue")))


def test_a_residue_is_measured_from_the_advantage_of_a_response_whose_others_tie():
    case, forms = batch([1, 1, 4], [0] * 3, rounds=True), (form("leave-one-out-std"), form("tie-residue"))
    assert excused([0, 0, 3.05], case, *forms) == [False, False, True]


def test_an_amplified_rounding_may_be_anything_but_only_in_a_tie():
    answer = [0.7, -300, nan, inf, 0.7, 0.7, nan]
    assert excused(answer, tie_beside_a_spread(), form("tie-amplified")) == [True] * 4 + [False] * 3


def test_standardising_again_spreads_a_ties_rounding_to_the_whole_batch():
    forms = form("whitened-advantages"), form("tie-amplified")
    assert all(excused([0.7] * 7, tie_beside_a_spread(), *forms))
    assert not any(excused([0.7] * 12, batch(), *forms))


def test_half_precision_may_miss_by_a_64th_of_the_advantage_and_the_largest_reward_over_the_std():
    # The advantages are -1, 0 and 1, and 62 / 2 is 31. So they may miss by 32, 31 and 32 64ths.
    case, rounded = batch([-62, -60, -58], [0] * 3), form("half-precision")
    assert excused([-1 - 31.5 / 64, 30.5 / 64, 1 + 31.5 / 64], case, rounded) == [True] * 3
    assert excused([-1 - 32.5 / 64, 31.5 / 64, 1 + 32.5 / 64], case, rounded) == [False] * 3


@pytest.mark.parametrize("name", ["tie-residue", "tie-amplified", "half-precision"])
def test_with_no_answer_a_rounding_changes_nothing(name):
    case = tie_beside_a_spread(rounds=True)
    assert_close(computed(case, form(name)), computed(case))


# The cases


def staged(stage, asked=("rewards", "group_ids", "mask")):
    cases = make_cases(GROUPS, 0, hard=True)
    return [case | {"asked": asked} for case in cases if computed(case, step="stage") == stage]


def groups_in(case):
    ids = computed(case, step="group_ids")
    return [case["rewards"][ids == each].tolist() for each in range(ids.max() + 1)]


def tells(case, *forms):
    """Whether the first form changes the advantages of the others by more than the case allows."""
    return np.abs(computed(case, *forms) - computed(case, *forms[1:])).max() > case.get("tolerance", 0.01)


def test_six_stages_lead_up_to_the_random_cases_and_three_follow():
    stages = [computed(case, step="stage") for case in make_cases(GROUPS, 0, hard=True)]
    assert [*dict.fromkeys(stages)] == [*range(-6, 4)]


def test_every_case_has_float_rewards_and_whole_lengths_of_up_to_three():
    for case in make_cases(GROUPS, 0, hard=True):
        lengths = computed(case, step="lengths")
        assert (case["rewards"].dtype, lengths.dtype) == (float, int)
        assert lengths.shape == case["kept"].shape == case["draws"].shape == case["rewards"].shape
        assert set(lengths) <= {1, 2, 3}


def test_a_batch_needs_two_responses():
    assert [computed(batch([1] * n, [0] * n), step="is_valid") for n in (1, 2)] == [False, True]


def test_random_cases_have_up_to_three_groups_of_responses_of_each_length_and_some_dropped():
    drawn = {name: np.concatenate([case[name] for case in staged(0)]) for name in GROUPS.grids}
    assert set(drawn["draws"]) == set(drawn["extra_tokens"]) == {0, 1, 2}
    assert set(drawn["rewards"]) <= QUARTERS
    assert 0.5 < drawn["kept"].mean() < 0.8


def test_even_groups_have_two_to_four_members_and_pairs_are_the_simplest():
    sizes = [each["size"] for each in settings(GROUPS)]
    assert (sizes[0], sorted(sizes)) == (2, [2, 3, 4])


@pytest.mark.parametrize("asked", [["group_ids"], ["group_size"], ["group_ids", "group_size"]])
def test_the_first_groups_differ_in_mean_and_come_in_two_sizes_however_they_are_told(asked):
    fours, pairs = map(groups_in, staged(-6, asked))
    assert [fmean(group) for group in fours] == [0.25, 1.75, -0.5]
    assert [fmean(group) for group in pairs] == [1, -0.5, 2.5, 1, -2.25, 1.25]


def test_the_first_cases_tell_the_methods_apart_but_overlook_an_epsilon_of_a_twentieth():
    for case in staged(-6):
        assert case["tolerance"] == 1 / 20
        assert not tells(case, form("own-epsilon", value=1 / 20))
        assert all(tells(case, form(name)) for name in ("population-std", "batch-std", "dr-grpo", "rloo"))


def test_lengths_differ_only_once_the_method_and_the_epsilon_are_known():
    def lengths(stage):
        return set(np.concatenate([computed(case, step="lengths") for case in staged(stage)]))

    assert [lengths(stage) for stage in (-6, -5, -4)] == [{1}, {1}, {1, 2, 3}]


def test_beside_an_ordinary_group_the_stds_fall_by_hundreds_to_below_the_epsilon():
    ordinary = [*map(stdev, groups_in(staged(-6)[0]))]
    shares = [np.divide([*map(stdev, groups_in(case))], ordinary) for case in staged(-5)]
    np.testing.assert_allclose(shares, [[1, 0.1 / 100**n, 0.1 / 100**n] for n in range(4)])


def test_one_group_holds_neighbours_in_bfloat16_whose_mean_it_cannot_hold():
    (case,) = staged(-4)
    (group,) = groups_in(case)
    assert Counter(group) == {1: 3, 1 + torch.finfo(torch.bfloat16).eps: 1}
    assert torch.tensor(group).bfloat16().mean() == 1
    assert case["tolerance"] == 1 / 1000  # float32 loses digits here too


def test_one_case_interleaves_its_groups():
    (case,) = staged(-3)
    assert computed(case, step="group_ids").tolist() == [0, 1, 2] * 4


def test_one_case_has_uneven_groups_and_drops_the_first_of_each_that_can_spare_one():
    (case,) = staged(-2)
    assert [len(group) for group in groups_in(case)] == [4, 3, 5]
    assert np.flatnonzero(~computed(case, step="mask")).tolist() == [0, 7]


def test_no_designed_case_but_that_drops_a_response():
    assert all(case["kept"].all() for case in make_cases(GROUPS, 0, hard=True) if case.get("stage", -2) != -2)


def test_one_case_has_a_group_of_one_whose_reward_is_not_0():
    (case,) = staged(-1)
    assert_close(computed(case, form("lone-reward-kept"), form("dr-grpo")), [-0.5, 0.5, 0, 2])


def test_one_outlier_in_sixteen_reaches_beyond_the_usual_clips():
    (case,) = staged(1)
    assert tells(case, form("advantages-clipped", value=3))
    assert tells(case, form("advantages-clipped", value=50), form("dr-grpo"))
    assert_close(computed(case, form("dr-grpo")), np.array([961, *[-63] * 14, -79]) / 16)


def test_a_group_that_is_all_right_and_one_that_is_all_wrong_lie_beside_an_ordinary_one():
    (case,) = staged(2)
    assert_close(computed(case, step="baseline")[::4], [1, 0, 0.75])
    assert_close(computed(case, step="variance")[::4], [0, 0, 11 / 12])
    assert not computed(case, step="rounds")


def test_the_last_ties_are_of_everyday_rewards_whose_mean_rounds_in_float32():
    (case,) = staged(3)
    ties = np.array(groups_in(case)[:4])
    assert ties.shape == (4, 8)
    assert not np.ptp(ties, axis=1).any()
    assert set(ties.flat) <= {twentieths / 20 for twentieths in range(20)}
    assert (np.float32(ties).cumsum(axis=1)[:, -1] / 8 != np.float32(ties[:, 0])).all()
    assert computed(case, step="rounds")


def test_each_of_those_ties_comes_again_with_one_miss():
    groups = groups_in(staged(3)[0])
    assert groups[4:] == [[0, *tie[1:]] for tie in groups[:4]]


def test_those_ties_overlook_what_an_epsilon_of_a_ten_thousandth_leaves_of_a_few_roundings():
    (case,) = staged(3)
    assert 3 * np.spacing(np.float32(0.95)) / 1e-4 < case["tolerance"] == 1 / 500


# Whole checks


@pytest.mark.slow
@pytest.mark.parametrize(
    ("epsilon", "found"),
    [(0.05, []), (1e-4, []), (1e-6, ["tie-residue"]), (1e-8, ["tie-amplified"]), (0, ["tie-amplified"])],
)
def test_in_float32_the_epsilon_decides_what_a_tie_is_left_with(epsilon, found):
    def advantages(grouped_rewards):
        std = grouped_rewards.std(dim=1, keepdim=True)
        return (grouped_rewards - grouped_rewards.mean(dim=1, keepdim=True)) / (std + epsilon)

    assert names(oracle.check_group_advantages(advantages, framework="torch")) == ["grpo", *found]
