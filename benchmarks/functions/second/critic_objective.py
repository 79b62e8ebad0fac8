"""A clipped critic objective as a module."""

import torch
from torch import nn


class ClippedValueLoss(nn.Module):
    def __init__(self, clip: float):
        super().__init__()
        self.clip = clip

    def limit(self, prediction, anchor):
        change = (prediction - anchor).clamp(-self.clip, self.clip)
        return anchor + change

    def forward(self, prediction, anchor, target):
        limited = self.limit(prediction, anchor)
        plain_error = nn.functional.mse_loss(prediction, target, reduction="none")
        limited_error = nn.functional.mse_loss(limited, target, reduction="none")
        worst = torch.max(plain_error, limited_error)
        return 0.5 * worst.mean()


def critic_loss(values, old_values, returns, clip_range):
    return ClippedValueLoss(clip_range)(values, old_values, returns)
