"""The clipped value loss in torch."""

import torch
from torch.nn import functional


def critic_loss(values, old_values, returns, clip_range=0.2):
    values = values.view(-1)
    change = torch.clamp(values - old_values, -clip_range, clip_range)
    values_clipped = old_values + change
    loss_unclipped = functional.mse_loss(values, returns, reduction="none")
    loss_clipped = functional.mse_loss(values_clipped, returns, reduction="none")
    return 0.5 * torch.max(loss_unclipped, loss_clipped).mean()
