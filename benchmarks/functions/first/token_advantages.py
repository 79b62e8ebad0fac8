"""GAE over response tokens, skipping those that are masked out."""

import torch


@torch.no_grad()
def token_gae(rewards, values, mask, gamma, lam):
    mask = mask.to(values.dtype)
    next_value = 0.0
    last_gae = 0.0
    reversed_advantages = []
    for t in reversed(range(rewards.shape[1])):
        m = mask[:, t]
        delta = rewards[:, t] + gamma * next_value - values[:, t]
        gae = delta + gamma * lam * last_gae
        next_value = m * values[:, t] + (1 - m) * next_value
        last_gae = m * gae + (1 - m) * last_gae
        reversed_advantages.append(last_gae)
    advantages = torch.stack(reversed_advantages[::-1], dim=1) * mask
    returns = advantages + values
    return advantages, returns
