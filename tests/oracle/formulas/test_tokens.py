from dataclasses import replace

import numpy as np
import pytest

from refppo.oracle import check_masked_mean
from refppo.oracle.adapter import Adapter, as_seen
from refppo.oracle.binding import bind
from refppo.oracle.cases import make_cases
from refppo.oracle.formulas.tokens import MASKED_MEAN, TOKEN_GAE
from refppo.oracle.search import explain
from tests.oracle.formulas.hazard_helpers import hard_cases, in_hard_cases
from tests.oracle.formulas.statistic_strangers import TOKENS, carried
from tests.oracle.formulas.sum_helpers import extremes, fitted
from tests.oracle.helpers import each, reproduced


@each(TOKENS)
def test_the_named_variants_give_a_strangers_numbers(stranger):
    assert reproduced(*stranger)


@pytest.mark.parametrize("formula", [TOKEN_GAE, MASKED_MEAN])
def test_one_case_has_sixteen_responses_of_eight_tokens(formula):
    assert make_cases(formula, 0)[0]["values"].shape == (16, 8)


def test_only_a_valid_token_has_a_reward():
    assert TOKEN_GAE.compute("rewards", {"mask": [True, False], "scores": [2, 3]}).tolist() == [2, 0]


def test_a_function_that_takes_no_batches_gets_the_whole_as_one():
    case, _ = as_seen(MASKED_MEAN, make_cases(MASKED_MEAN, 0)[0], ["values", "mask"])
    assert len(MASKED_MEAN.compute("batches", case)) == 1


@pytest.mark.parametrize("divisor", [lambda mask: mask.sum(), lambda mask: mask.numel() ** 2])
def test_a_column_of_values_times_a_row_of_flags_is_named(divisor):
    def function(values, mask):
        return (values.reshape(-1, 1) * mask.ravel()).sum() / divisor(mask)

    assert reproduced("masked_mean", "outer-product-broadcast", function, "torch")


def test_a_hidden_clip_of_the_rewards_is_named_with_its_bound():
    def function(rewards, values, mask, gamma, gae_lambda):
        return carried(rewards.clip(-10, 10), values, mask, gamma, gae_lambda)

    assert fitted("token_gae", "input-clipped", function) == {"input_bound": 10}


def test_the_epsilon_of_whitening_is_fitted():
    def function(rewards, values, mask, gamma, gae_lambda):
        advantages, _ = carried(rewards, values, mask, gamma, gae_lambda)
        return (advantages - advantages[mask].mean()) / (advantages[mask].std() + 1e-3)

    findings = "standardized-with-epsilon whitened-advantages"
    assert fitted("token_gae", findings, function) == {"std_epsilon": 1e-3}


@pytest.mark.parametrize(
    ("formula", "name"), [(TOKEN_GAE, "scores"), (TOKEN_GAE, "values"), (MASKED_MEAN, "values")]
)
def test_one_extreme_case_has_numbers_beyond_ten_thousand(formula, name):
    [case] = extremes(formula)
    assert case[name].shape == (4, 4)
    assert np.abs(case[name]).max() > 10_000


def test_a_masked_mean_without_its_gradient_does_not_conform():
    assert not reproduced("masked_mean", "", lambda values, mask: values.detach()[mask].mean(), "torch")


def test_the_mean_that_is_added_back_after_whitening_is_that_of_the_valid_tokens():
    def function(rewards, values, mask, gamma, gae_lambda):
        advantages, _ = carried(rewards, values, mask, gamma, gae_lambda)
        valid = advantages[mask]
        return (advantages - valid.mean()) / (valid.std() + 1e-8) + valid.mean()

    assert reproduced("token_gae", "whitened-advantages mean-kept", function)


def adding_masked_rewards(rewards, values, mask, gamma, gae_lambda):
    """Each valid token also gets the reward of the masked token that follows it."""
    following = np.pad((rewards * ~mask)[:, 1:], ((0, 0), (0, 1)))
    return carried(rewards + following, values, mask, gamma, gae_lambda)


def multiplying(rewards, values, mask, gamma, gae_lambda):
    return carried(rewards + 0 * values.sum(), values, mask, gamma, gae_lambda)


def leaking(rewards, values, mask, gamma, gae_lambda):
    return carried(rewards + 1e-7 * values.sum(), values, mask, gamma, gae_lambda)


def dividing_by_the_length(rewards, values, mask, gamma, gae_lambda):
    return carried(rewards + (0 / mask.sum(axis=1)).mean(), values, mask, gamma, gae_lambda)


@pytest.mark.parametrize(
    ("findings", "function"),
    [
        ("", carried),
        ("masked-reward-counted", adding_masked_rewards),
        ("masked-nonfinite", multiplying),
        ("masked-numbers-leak", leaking),
        ("empty-response-nan", dividing_by_the_length),
    ],
)
def test_token_advantages_meet_rewards_and_junk_under_the_mask_and_an_empty_response(findings, function):
    assert in_hard_cases("token_gae", function, among=f"masked-reward-counted {findings}") == findings


def test_a_penalty_of_a_half_on_masked_tokens_is_the_last_hazard():
    rewarded, *others = hard_cases(TOKEN_GAE)
    assert TOKEN_GAE.given("rewards", rewarded)[~rewarded["kept"]].tolist() == [-0.5] * 4
    assert rewarded["stage"] > max(case["stage"] for case in others)


def test_in_every_hazard_a_later_token_counts_for_the_earlier_ones():
    assert min(case["gamma"] * case["gae_lambda"] for case in hard_cases(TOKEN_GAE)) > 0.9


@pytest.mark.parametrize("formula", [TOKEN_GAE, MASKED_MEAN])
def test_only_one_case_has_an_empty_response(formula):
    masks = [formula.compute("mask", case) for case in make_cases(formula, 0, hard=True)]
    assert sum(not mask.any(axis=1).all() for mask in masks) == 1


def test_before_the_random_cases_the_aggregation_is_read_from_unsplit_batches_and_then_from_a_split_one():
    first = [case for case in hard_cases(MASKED_MEAN) if MASKED_MEAN.compute("stage", case) < 0]
    assert [(case["stage"], case["values"].shape, case["splits"].any()) for case in first] == [
        (-2, (1, 4), False),
        (-2, (4, 4), False),
        (-2, (16, 8), False),
        (-1, (16, 8), True),
    ]


def test_a_mean_by_rows_that_are_packed_is_named_though_that_fault_changes_no_token_mean():
    def function(values, mask, segment_ids):
        return (np.where(mask, values, 0).sum(axis=1) / mask.sum(axis=1).clip(1)).mean()

    findings = "packed-row-as-one sequence-mean"
    assert in_hard_cases("masked_mean", function, among=findings) == findings


def test_where_packed_responses_start_is_no_micro_batch_to_a_function_that_takes_none():
    case, _ = as_seen(MASKED_MEAN, make_cases(MASKED_MEAN, 0)[0], ["values", "mask", "segment_ids"])
    assert case["splits"][1:, 0].any()
    np.testing.assert_equal(MASKED_MEAN.compute("batch_masks", case), [case["kept"]])


def test_a_sum_that_is_divided_by_a_long_length_is_still_judged_to_a_percent():
    [binding] = bind(lambda values, mask: values[mask].sum() / 8192, [MASKED_MEAN])
    trial = Adapter(binding).run(hard_cases(MASKED_MEAN)[2])
    assert trial.tolerance < abs(trial.answer["loss"]) / 100


def test_the_definition_of_the_masked_mean_may_be_expected_as_the_token_mean():
    report = check_masked_mean(
        lambda values, mask: values[mask].mean(), framework="numpy", expect=["token-mean"]
    )
    assert report.verdict == "conforms"


@pytest.mark.parametrize(
    ("names", "divisor", "count"),
    [("sequence-sum divided-again", len, 1), ("padding-in-mean divided-again", np.size, 0)],
)
def test_the_search_of_all_pairs_joins_a_fault_to_a_convention_and_not_to_a_fault(names, divisor, count):
    def function(values, mask, batches):
        return values[mask].sum() / divisor(mask) / len(batches)

    variants = [variant for variant in MASKED_MEAN.variants if variant.name in names.split()]
    [binding] = bind(function, [replace(MASKED_MEAN, variants=variants)])
    assert len(explain([Adapter(binding).run(make_cases(MASKED_MEAN, 0)[0])], most=2)) == count
