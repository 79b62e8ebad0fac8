"""Bootstrapped discounted returns for one environment."""

import numpy as np


def discounted_returns(rewards, dones, last_value, gamma):
    returns = []
    running = float(last_value)
    for reward, done in zip(reversed(rewards), reversed(dones), strict=True):
        if done:
            running = 0.0
        running = reward + gamma * running
        returns.insert(0, running)
    return np.array(returns, dtype=np.float64)
