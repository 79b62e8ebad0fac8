"""The oracle's names for things, and the other names that people give them."""

import re
from collections.abc import Iterable

# Case, punctuation and a plural s do not matter.
SPELLINGS = {
    "rewards": "r rew",
    "values": "v val value_pred vpred vf_pred state_value",
    "next_values": "next_val v_next value_next next_state_value",
    "last_value": "last_val last_v bootstrap bootstrap_value",
    "terminated": "term terminal termination is_terminal is_terminated",
    "truncated": "trunc truncation timeout is_truncated",
    "dones": "is_done done_flag",
    "episode_starts": "start is_first",
    "last_done": "next_done",
    "gamma": "discount discount_factor \N{GREEK SMALL LETTER GAMMA}",
    "gae_lambda": "lam lambda lmbda lambd gae_lam \N{GREEK SMALL LETTER LAMDA}",
    "advantages": "adv gae",
    "returns": "ret value_target",
    "standardized": "standardized_advantage standardised_advantage normalized_advantage "
    "normalised_advantage advantages_normalized norm_adv adv_norm",
    "log_probs": "logp log_probability",
    "new_log_probs": "new_logp logp_new log_probs_new",
    "old_log_probs": "old_logp logp_old log_probs_old",
    "ratios": "prob_ratio",
    "clip_range": "clip clip_coef clip_eps clip_ratio clip_param",
    "entropy_coef": "ent_coef entropy_coeff",
    "policy_loss": "pg_loss actor_loss",
    "value_loss": "v_loss vf_loss critic_loss",
    "old_values": "values_old",
    "new_values": "values_new",
    "value_clip_range": "clip_range_vf vf_clip",
    "kl": "approx_kl",
    "clip_fraction": "clip_frac",
    "mask": "valid",
    "fillers": "autoreset",
    "response_mask": "token_mask",
    "minibatch_size": "mini_batch_len",
    "step": "t timestep time_step",
    "environment": "env env_id env_idx env_index worker",
    "episode": "episode_id ep",
    "rollout": "rollout_id iteration iter update",
    "actions": "act",
    "mean": "mu action_mean",
    "log_std": "action_log_std",
    "std": "sigma action_std",
    "logits": "action_logit",
    "action_mask": "legal_action",
}
# Words that a file keeps apart from these, or has no use for.
IN_A_FUNCTION = {
    "mask": "response_mask action_mask completion_mask loss_mask eos_mask attention_mask",
    "clip_range": "value_clip_range clip_epsilon eps_clip",
    "clip_low": "eps_low epsilon_low clip_eps_low clip_ratio_low clip_range_low",
    "clip_high": "eps_high epsilon_high clip_eps_high clip_ratio_high clip_range_high eps_clip_high",
    "dual_clip": "clip_ratio_c eps_clip_c",
    "log_probs": "per_token_logp token_log_prob policy_log_prob current_log_prob action_log_prob",
    "old_log_probs": "old_per_token_logp old_action_log_prob",
    "ref_log_probs": "ref_logp ref_per_token_logp log_probs_ref logp_ref reference_log_prob",
    "kl_coef": "beta kl_coeff kl_weight kl_beta",
    "max_length": "max_len max_completion_length max_response_length max_new_token",
    "total_tokens": "num_items_in_batch batch_num_token global_token",
    "total_responses": "global_batch_size",
    "accumulation_steps": "gradient_accumulation_step grad_accum_step num_micro_batche",
    "group_ids": "index uid prompt_id group group_index",
    "group_size": "num_generation n_samples_per_prompt g",
    "tokens": "input_id token_id completion_id response_id",
    "eos_token_id": "eos eos_id eos_token",
    "pad_token_id": "pad pad_id pad_token",
    "rewards": "score",
    "scores": "reward",
}
# A function that asks for one of these has been told what the others hold.
STAND_INS = {
    "ratios": {"log_probs", "old_log_probs"},
    "probs": {"logits"},
    "old_probs": {"old_logits"},
    "std": {"log_std"},
    "old_std": {"old_log_std"},
    "kl": {"log_probs", "ref_log_probs"},
    "mask": {"kept"},
    "fillers": {"kept"},
    "batch_masks": {"mask", "kept"},
    "batches": {"values", "advantages", "splits"},
    "response_advantages": {"advantages"},
    "segment_ids": {"splits"},
    "row_segment_ids": {"splits"},
}


def _stem(name: str) -> str:
    return re.sub(r"[\W_]", "", name).removesuffix("s")


_OURS = {_stem(other): name for name, others in SPELLINGS.items() for other in [name, *others.split()]}
_IN_A_FUNCTION = {_stem(other): name for name, others in IN_A_FUNCTION.items() for other in others.split()}


def our_name(name: str) -> str | None:
    """The oracle's word for a name, or None. A prefix such as `rollout/` or `b_`, or `_buf`, is dropped.

    >>> our_name("Reward"), our_name("buffer/adv_buf"), our_name("observations")
    ('rewards', 'advantages', None)
    """
    bare = re.sub(r"^.*[/.](?=\w)|^m?b_|_buf$", "", name.strip().lower())
    # The one place where the s matters: CleanRL's next_value has one entry for each environment.
    return "last_value" if bare == "next_value" else _OURS.get(_stem(bare))


def in_a_function(word: str) -> str:
    """What a word means as the name of a parameter, if the check has no input of that very name.

    >>> in_a_function("completion_mask"), in_a_function("gamma")
    ('mask', 'gamma')
    """
    return _IN_A_FUNCTION.get(_stem(word.lower()), word)


def marks_starts(names: Iterable[str]) -> bool:
    """Whether `dones` marks the first step of an episode, as it does beside CleanRL's `next_done`."""
    return any(_stem(name.lower()).endswith("nextdone") for name in names)


def implied(asked: Iterable[str]) -> set[str]:
    """The names asked for, and those that they stand in for."""
    return {other for name in asked for other in (name, *STAND_INS.get(name, ()))}
