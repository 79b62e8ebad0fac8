"""GAE that bootstraps through time limits, built on a discounted cumulative sum."""

import numpy as np


def discount_cumsum(x, discounts):
    out = np.zeros_like(x)
    acc = np.zeros_like(x[0])
    t = len(x) - 1
    while t >= 0:
        acc = x[t] + discounts[t] * acc
        out[t] = acc
        t -= 1
    return out


def compute_gae(rewards, values, next_values, terminated, truncated, gamma=0.99, lam=0.95):
    ended = np.logical_or(terminated, truncated)
    bootstrap = np.where(terminated, 0.0, next_values)
    deltas = rewards + gamma * bootstrap - values
    advantages = discount_cumsum(deltas, gamma * lam * (1.0 - ended))
    return advantages, advantages + values
