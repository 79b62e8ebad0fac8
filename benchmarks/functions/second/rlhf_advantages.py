"""Token-level advantages for language model responses with padding and tool output."""

import torch


def response_advantages(rewards, values, mask, gamma=1.0, lam=0.95):
    keep = mask.bool()
    response_length = rewards.size(1)
    next_v = torch.zeros_like(values[:, 0])
    acc = torch.zeros_like(next_v)
    columns = []
    for t in reversed(range(response_length)):
        delta = rewards[:, t] + gamma * next_v - values[:, t]
        candidate = delta + gamma * lam * acc
        # masked tokens hand the state on unchanged
        acc = torch.where(keep[:, t], candidate, acc)
        next_v = torch.where(keep[:, t], values[:, t], next_v)
        columns.append(acc)
    advantages = torch.stack(columns[::-1], dim=1) * keep
    returns = advantages + values
    return advantages, returns
