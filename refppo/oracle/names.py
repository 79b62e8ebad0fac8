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
}


def _stem(name: str) -> str:
    return re.sub(r"[\W_]", "", name).removesuffix("s")


_OURS = {_stem(other): name for name, others in SPELLINGS.items() for other in [name, *others.split()]}


def our_name(name: str) -> str | None:
    """The oracle's word for a name, or None. A prefix such as `rollout/` or `b_`, or `_buf`, is dropped.

    >>> our_name("Reward"), our_name("buffer/adv_buf"), our_name("observations")
    ('rewards', 'advantages', None)
    """
    bare = re.sub(r"^.*[/.](?=\w)|^m?b_|_buf$", "", name.strip().lower())
    # The one place where the s matters: CleanRL's next_value has one entry for each environment.
    return "last_value" if bare == "next_value" else _OURS.get(_stem(bare))


def marks_starts(names: Iterable[str]) -> bool:
    """Whether `dones` marks the first step of an episode, as it does beside CleanRL's `next_done`."""
    return any(_stem(name.lower()).endswith("nextdone") for name in names)


def implied(asked: Iterable[str]) -> set[str]:
    """The names asked for, and those that they stand in for."""
    return {other for name in asked for other in (name, *STAND_INS.get(name, ()))}
