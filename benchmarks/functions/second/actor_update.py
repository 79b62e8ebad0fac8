"""Actor loss for my lunar lander agent."""

import torch


def actor_loss(logprobs, old_logprobs, advantages, eps_clip=0.2):
    # pi_theta / pi_theta_old
    ratios = torch.exp(logprobs - old_logprobs.detach())

    # the two surrogates
    surr1 = ratios * advantages
    surr2 = torch.clamp(ratios, 1 - eps_clip, 1 + eps_clip) * advantages

    loss = -torch.min(surr1, surr2)
    return loss.mean()
