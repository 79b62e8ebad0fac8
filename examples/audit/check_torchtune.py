"""torchtune's `rlhf` functions under the oracle, called as its PPO recipe calls them.

The recipe itself is not run. The adapter puts the score on the last valid token, whereas the recipe usually
puts it one token later and keeps that position in the critic's mask.
"""

import torch
from torchtune import rlhf
from torchtune.rlhf.loss import PPOLoss

from examples.audit.language import BFLOAT16, check


def token_loss(log_probs, old_log_probs, advantages, mask, clip_range):
    zeros = torch.zeros_like(advantages)
    return PPOLoss(clip_range)(old_log_probs, log_probs, advantages, zeros, zeros, zeros, mask, mask)[0]


def accumulated_loss(log_probs, old_log_probs, advantages, mask, clip_range, accumulation_steps):
    return token_loss(log_probs, old_log_probs, advantages, mask, clip_range) / accumulation_steps


def value_loss(values, returns, old_values, clip_range, mask):
    zeros, loss = torch.zeros_like(returns), PPOLoss(value_clip_range=clip_range, value_coeff=1.0)
    return loss(zeros, zeros, zeros, old_values, values, returns, mask, mask)[0]


def token_log_probs(logits, tokens, temperature):
    return rlhf.logits_to_logprobs(rlhf.truncate_sequence_for_logprobs(logits, 1), tokens[:, 1:], temperature)


def token_rewards(scores, mask, log_probs, ref_log_probs, kl_coef):
    """The recipe gives masked tokens equal log-probabilities. Here the score goes on the last valid token."""
    last = (mask * torch.arange(mask.shape[1])).amax(1).long()
    return rlhf.get_rewards_ppo(scores, log_probs * mask, ref_log_probs * mask, kl_coef, last)[0]


def response_mask(tokens, eos_token_id, pad_token_id):
    stops = torch.tensor([eos_token_id])
    return ~rlhf.truncate_sequence_at_first_stop_token(tokens.clone(), stops, pad_token_id)[0]


def gae(rewards, values, mask, gamma, gae_lambda):
    """The recipe gives masked tokens a value of 0."""
    return rlhf.estimate_advantages(values * mask, rewards, gamma, gae_lambda, mask)


def reports():
    yield check("token_loss", "`PPOLoss`", token_loss)
    yield check("token_loss", "`PPOLoss`, accumulated", accumulated_loss)
    for options in ({}, BFLOAT16):
        yield check("token_log_probs", "`logits_to_logprobs`", token_log_probs, **options)
    yield check("token_rewards", "`get_rewards_ppo`", token_rewards)
    yield check("response_mask", "`truncate_sequence_at_first_stop_token`", response_mask)
    yield check("token_gae", "`estimate_advantages`", gae)
    yield check("standardize", "`whiten`", lambda advantages, mask: rlhf.whiten(advantages, mask))
    yield check(
        "standardize",
        "`whiten`, `shift_mean=False`",
        lambda advantages, mask: rlhf.whiten(advantages, mask, False),
    )
    yield check("masked_mean", "`masked_mean`", lambda values, mask: rlhf.masked_mean(values, mask))
    yield check("value_loss", "`PPOLoss`", value_loss)
