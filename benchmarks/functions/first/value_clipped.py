"""The clipped value loss in torch."""

import torch


def clip_around(x, centre, radius):
    return centre + (x - centre).clamp(-radius, radius)


def value_loss(values, old_values, returns, clip_range):
    values = values.view(-1)
    values_clipped = clip_around(values, old_values, clip_range)
    loss_unclipped = (values - returns) ** 2
    loss_clipped = (values_clipped - returns) ** 2
    return 0.5 * torch.max(loss_unclipped, loss_clipped).mean()
