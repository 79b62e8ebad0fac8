"""The table of checks. Each formula carries its faults and conventions."""

from refppo.oracle.formulas import (
    advantages,
    completions,
    distributions,
    groups,
    losses,
    minibatches,
    penalties,
    statistics,
    token_losses,
    tokens,
)

# Where a check has several formulas, a function's parameters choose among them.
CHECKS = {
    "gae": [advantages.GAE],
    "returns": [advantages.RETURNS],
    "standardize": [statistics.STANDARDIZE, statistics.STANDARDIZE_WITH_FILLERS],
    "policy_loss": [losses.POLICY_LOSS],
    "clip_fraction": [losses.CLIP_FRACTION],
    "value_loss": [losses.VALUE_LOSS],
    "log_prob": distributions.LOG_PROBS,
    "entropy": distributions.ENTROPIES,
    "entropy_loss": distributions.ENTROPY_LOSSES,
    "kl": distributions.KLS,
    "kl_loss": penalties.KL_LOSSES,
    "running_moments": [statistics.RUNNING_MOMENTS],
    "reward_accumulator": [advantages.REWARD_ACCUMULATOR],
    "token_gae": [tokens.TOKEN_GAE],
    "masked_mean": [tokens.MASKED_MEAN],
    "group_advantages": groups.ALL,
    "token_loss": [token_losses.TOKEN_LOSS],
    "token_log_probs": [completions.LOG_PROBS],
    "token_rewards": [completions.REWARDS],
    "response_mask": completions.MASKS,
    "minibatches": [minibatches.MINIBATCHES],
}
