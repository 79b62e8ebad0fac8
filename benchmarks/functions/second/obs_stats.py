"""Running mean and variance for observation normalisation."""

import numpy as np


class RunningMeanStd:
    def __init__(self, shape, epsilon=1e-4):
        self.mean = np.zeros(shape)
        self.var = np.ones(shape)
        self.count = epsilon

    def update(self, x):
        batch_mean = np.mean(x, axis=0)
        batch_var = np.var(x, axis=0)
        self.merge(batch_mean, batch_var, x.shape[0])

    def merge(self, batch_mean, batch_var, n):
        delta = batch_mean - self.mean
        total = self.count + n
        m_a = self.var * self.count
        m_b = batch_var * n
        m2 = m_a + m_b + delta**2 * self.count * n / total
        self.mean = self.mean + delta * n / total
        self.var = m2 / total
        self.count = total


def track(batches):
    rms = RunningMeanStd(batches[0].shape[1:])
    for batch in batches:
        rms.update(batch)
    return rms.mean, rms.var
