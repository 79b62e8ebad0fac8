from itertools import chain

import pytest

from refppo.oracle.formulas import CHECKS
from refppo.oracle.names import (
    IN_A_FUNCTION,
    SPELLINGS,
    STAND_INS,
    implied,
    in_a_function,
    marks_starts,
    our_name,
)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("b_logprobs b_advantages mb_returns newlogprob", "log_probs advantages returns new_log_probs"),
        ("next_value next_values next_done clip_coef", "last_value next_values last_done clip_range"),
        ("rew_buf val_buf self.adv_buf lam last_val", "rewards values advantages gae_lambda last_value"),
        ("rollout/Reward done-flag time_outs lambda_", "rewards dones truncated gae_lambda"),
        ("ent_coef vf_clip", "entropy_coef value_clip_range"),
        ("pg_loss v_loss approx_kl clipfrac", "policy_loss value_loss kl clip_fraction"),
    ],
)
def test_names_are_understood_as_people_write_them(theirs, ours):
    assert [our_name(f" {name} ") for name in theirs.split()] == ours.split()


def test_every_spelling_leads_to_its_own_name_and_to_no_other():
    for name, others in SPELLINGS.items():
        assert {our_name(spelling) for spelling in [name, *others.split()]} == {name}


def test_other_names_are_not():
    assert {our_name(name) for name in ("observations", "", "episode_return", "rewards_b_")} == {None}


def test_dones_marks_first_steps_only_beside_next_done():
    assert marks_starts(["dones", "rollout/Next_Done"])
    assert not marks_starts(["dones", "last_done"])


def test_a_name_stands_in_only_for_what_a_check_that_offers_it_would_otherwise_demand_or_hide():
    served = {
        (name, other)
        for formula in chain(*CHECKS.values())
        for name in formula.needs + formula.extras
        for other in [*formula.needs, *formula.neutral]
    }
    assert {(name, other) for name in STAND_INS for other in STAND_INS[name]} <= served


def test_a_function_that_asks_for_ratios_has_been_told_both_log_probabilities():
    assert implied(["ratios", "gamma"]) == {"ratios", "log_probs", "old_log_probs", "gamma"}


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("per_token_logps ref_per_token_logps completion_mask beta", "log_probs ref_log_probs mask kl_coef"),
        ("clip_ratio_low clip_ratio_high clip_ratio_c index", "clip_low clip_high dual_clip group_ids"),
        ("G num_micro_batches input_ids EOS", "group_size accumulation_steps tokens eos_token_id"),
        ("gamma Observations", "gamma Observations"),
    ],
)
def test_parameters_are_understood_as_trainers_of_language_models_write_them(theirs, ours):
    assert [in_a_function(name) for name in theirs.split()] == ours.split()


def test_every_spelling_of_a_parameter_leads_to_an_input_of_some_check_and_to_no_other():
    inputs = {name for formula in chain(*CHECKS.values()) for name in formula.needs + formula.extras}
    assert set(IN_A_FUNCTION) <= inputs
    for name, others in IN_A_FUNCTION.items():
        assert {in_a_function(our_name(spelling) or spelling) for spelling in others.split()} == {name}


def test_one_advantage_for_each_response_stands_in_for_one_for_each_token():
    assert implied(["response_advantages"]) == {"response_advantages", "advantages"}
