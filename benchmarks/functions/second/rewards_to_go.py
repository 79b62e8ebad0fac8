"""Bootstrapped rewards-to-go."""

import numpy as np


def discount_rewards(rewards, dones, last_value, gamma=0.99):
    masks = 1.0 - dones
    ret = last_value
    rtg = []
    for r, m in zip(rewards[::-1], masks[::-1], strict=True):
        ret = r + gamma * ret * m
        rtg.append(ret)
    rtg.reverse()
    return np.stack(rtg)
