"""A clipped policy loss as a torch module."""

import torch
from torch import nn


class ClippedPolicyLoss(nn.Module):
    def __init__(self, epsilon):
        super().__init__()
        self.low = 1 - epsilon
        self.high = 1 + epsilon

    @staticmethod
    def importance_ratio(new, old):
        log_ratio = new - old
        return log_ratio.exp()

    def forward(self, logp, logp_old, adv):
        ratio = self.importance_ratio(logp, logp_old)
        unclipped = -adv * ratio
        clipped = -adv * ratio.clamp(self.low, self.high)
        return torch.max(unclipped, clipped).mean()


def adapter(log_probs, old_log_probs, advantages, clip_range):
    return ClippedPolicyLoss(clip_range)(log_probs, old_log_probs, advantages)
