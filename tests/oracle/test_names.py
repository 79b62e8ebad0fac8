from itertools import chain

import pytest

from refppo.oracle.formulas import CHECKS
from refppo.oracle.names import SPELLINGS, STAND_INS, implied, marks_starts, our_name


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
