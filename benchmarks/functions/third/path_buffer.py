"""A trajectory buffer for one environment that finishes each path with a discounted sum."""

import numpy as np


def discount_cumsum(x, discount):
    out = np.zeros(len(x))
    running = 0.0
    for i in reversed(range(len(x))):
        running = x[i] + discount * running
        out[i] = running
    return out


class PathBuffer:
    def __init__(self, size, gamma=0.99, lam=0.95):
        self.rew_buf = np.zeros(size)
        self.val_buf = np.zeros(size)
        self.adv_buf = np.zeros(size)
        self.gamma, self.lam = gamma, lam
        self.ptr, self.path_start = 0, 0

    def store(self, rew, val):
        self.rew_buf[self.ptr] = rew
        self.val_buf[self.ptr] = val
        self.ptr += 1

    def finish_path(self, last_val=0.0):
        path = slice(self.path_start, self.ptr)
        vals = np.append(self.val_buf[path], last_val)
        deltas = self.rew_buf[path] + self.gamma * vals[1:] - vals[:-1]
        self.adv_buf[path] = discount_cumsum(deltas, self.gamma * self.lam)
        self.path_start = self.ptr


def advantages_of(rewards, values, next_values, terminated, truncated, gamma, gae_lambda):
    buffer = PathBuffer(len(rewards), gamma, gae_lambda)
    for t in range(len(rewards)):
        buffer.store(rewards[t], values[t])
        if terminated[t] or truncated[t] or t == len(rewards) - 1:
            buffer.finish_path(0.0 if terminated[t] else next_values[t])
    return buffer.adv_buf
