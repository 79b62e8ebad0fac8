"""Discounted rewards-to-go, bootstrapped at the end of the rollout."""

import numpy as np


def discounted_returns(rewards, dones, last_value, gamma=0.99):
    returns = []
    running = last_value
    for reward, done in zip(rewards[::-1], dones[::-1], strict=True):
        mask = 1.0 - done
        running = reward + gamma * running * mask
        returns.append(running)
    returns.reverse()
    return np.array(returns)
