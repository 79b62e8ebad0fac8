"""Log-density of a diagonal Gaussian policy, written out in full."""

import math

import torch

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


def gaussian_log_prob(mean, log_std, actions):
    std = torch.exp(log_std)
    var = std.pow(2)
    squared_error = (actions - mean).pow(2)
    log_density = -squared_error / (2 * var) - log_std - LOG_SQRT_2PI
    return log_density.sum(dim=-1)
