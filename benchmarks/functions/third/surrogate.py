"""The clipped surrogate loss, as most tutorials write it."""

import torch


def ppo_loss(log_probs, old_log_probs, advantages, eps_clip=0.2):
    ratios = torch.exp(log_probs - old_log_probs.detach())
    surr1 = ratios * advantages
    surr2 = torch.clamp(ratios, 1 - eps_clip, 1 + eps_clip) * advantages
    loss = -torch.min(surr1, surr2)
    return loss.mean()
