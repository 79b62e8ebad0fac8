"""Running statistics for observation normalisation, by Welford's method on batches."""

import numpy as np


class RunningStat:
    def __init__(self, shape):
        self.n = 0
        self.mean = np.zeros(shape)
        self.m2 = np.zeros(shape)

    def push(self, x):
        self.n += x.shape[0]
        before = x - self.mean
        self.mean = self.mean + before.sum(axis=0) / self.n
        after = x - self.mean
        self.m2 += (before * after).sum(axis=0)

    @property
    def var(self):
        return self.m2 / self.n


def moments_of(batches):
    stat = RunningStat(batches[0].shape[1:])
    for batch in batches:
        stat.push(batch)
    return stat.mean, stat.var
