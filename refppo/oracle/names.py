"""The oracle's names for things, and the other names that people give them."""

import re
from collections.abc import Iterable

# Case, punctuation and a plural s do not matter.
SPELLINGS = {
    "rewards": "r rew",
    "values": "v val value_pred vpred state_value",
    "next_values": "next_val v_next value_next next_state_value",
    "last_value": "last_val bootstrap bootstrap_value",
    "terminated": "term terminal termination terminateds is_terminal",
    "truncated": "trunc truncation timeout",
    "dones": "is_done",
    "episode_starts": "start is_first",
    "last_done": "next_done",
    "gamma": "discount_factor \N{GREEK SMALL LETTER GAMMA}",
    "gae_lambda": "lam lambda lmbda lambd gae_lam \N{GREEK SMALL LETTER LAMDA}",
    "advantages": "adv gae",
    "returns": "ret value_target",
    "standardized": "standardized_advantage standardised_advantage normalized_advantage "
    "normalised_advantage advantages_normalized norm_adv adv_norm",
    "log_probs": "logp new_log_prob new_logp",
    "old_log_probs": "old_logp logp_old log_probs_old",
    "ratios": "prob_ratio",
    "clip_range": "clip clip_coef clip_eps clip_ratio clip_param",
    "policy_loss": "pg_loss actor_loss",
    "value_loss": "v_loss vf_loss critic_loss",
    "old_values": "values_old",
    "new_values": "values_new",
    "mask": "action_mask",
    "response_mask": "token_mask",
    "minibatch_size": "mini_batch",
    "batches": "shard micro_batches",
    "step": "t timestep time_step",
    "environment": "env env_id env_idx env_index",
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
    "batch_masks": {"mask", "kept"},
    "batches": {"values", "advantages", "splits"},
}


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower()).removesuffix("s")


_OURS = {_letters(other): name for name, others in SPELLINGS.items() for other in [name, *others.split()]}


def our_name(name: str) -> str | None:
    """The oracle's word for a name, or None. A prefix such as `rollout/` or `b_` and a suffix `_buf` are dropped.

    >>> our_name("Reward"), our_name("buffer/adv_buf"), our_name("observations")
    ('rewards', 'advantages', None)
    """
    return _OURS.get(_letters(re.sub(r"^.*[/.](?=\w)|^m?b_|_buf$", "", name.strip())))


def marks_starts(names: Iterable[str]) -> bool:
    """Whether `dones` marks the first step of an episode, as it does beside CleanRL's `next_done`."""
    return "nextdone" in map(_letters, names)


def implied(asked: Iterable[str]) -> set[str]:
    """The names asked for, and those that they stand in for."""
    return {other for name in asked for other in (name, *STAND_INS.get(name, ()))}
