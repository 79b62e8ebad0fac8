"""Homework 3, part b: generalised advantage estimation for one environment."""

import numpy as np


def get_advantages(rewards, values, dones, last_value, gamma=0.99, lmbda=0.95):
    # put the bootstrap value on the end so that vals[i + 1] always exists
    vals = np.append(values, last_value)
    n = len(rewards)
    out = []
    gae = 0
    for i in range(n - 1, -1, -1):
        if dones[i]:
            # nothing comes after a terminal state
            delta = rewards[i] - vals[i]
            gae = 0
        else:
            delta = rewards[i] + gamma * vals[i + 1] - vals[i]
        gae = delta + gamma * lmbda * gae
        out.insert(0, gae)
    return np.array(out)
