"""Advantage estimation that tells time limits from real terminations."""

import torch
from torch import Tensor


def td_residual(
    reward: Tensor, value: Tensor, successor: Tensor, terminal: Tensor, discount: float
) -> Tensor:
    bootstrap = successor.masked_fill(terminal, 0.0)
    return reward + discount * bootstrap - value


def backward_sum(x: Tensor, decay: Tensor) -> Tensor:
    out = x.clone()
    for t in range(x.size(0) - 2, -1, -1):
        out[t] += decay[t] * out[t + 1]
    return out


def estimate(rewards, values, next_values, terminated, truncated, gamma, lam):
    terminated, truncated = terminated.bool(), truncated.bool()
    boundary = torch.logical_or(terminated, truncated)
    deltas = td_residual(rewards, values, next_values, terminated, gamma)
    carry = gamma * lam * (~boundary).to(deltas.dtype)
    advantage = backward_sum(deltas, carry)
    return advantage, advantage + values
