"""GAE over the response tokens of a language model, skipping masked positions."""

import torch


@torch.no_grad()
def response_advantages(rewards, values, mask, gamma=1.0, lam=0.95):
    mask = mask.to(values.dtype)
    next_value, last_gae = 0.0, 0.0
    backwards = []
    for t in reversed(range(rewards.shape[1])):
        valid = mask[:, t]
        delta = rewards[:, t] + gamma * next_value - values[:, t]
        gae = delta + gamma * lam * last_gae
        next_value = valid * values[:, t] + (1 - valid) * next_value
        last_gae = valid * gae + (1 - valid) * last_gae
        backwards.append(last_gae)
    advantages = torch.stack(backwards[::-1], dim=1)
    returns = advantages + values
    return advantages * mask, returns * mask
