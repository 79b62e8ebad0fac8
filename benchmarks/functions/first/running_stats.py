"""A running mean and variance for observation normalisation."""

import numpy as np


def merge_moments(mean, var, count, batch_mean, batch_var, batch_count):
    delta = batch_mean - mean
    total = count + batch_count
    new_mean = mean + delta * batch_count / total
    m2 = var * count + batch_var * batch_count
    m2 = m2 + np.square(delta) * count * batch_count / total
    return new_mean, m2 / total, total


class RunningMeanStd:
    def __init__(self, shape):
        self.mean = np.zeros(shape)
        self.var = np.ones(shape)
        self.count = 0

    def update(self, x):
        batch_mean = np.mean(x, axis=0)
        batch_var = np.var(x, axis=0)
        batch_count = x.shape[0]
        self.mean, self.var, self.count = merge_moments(
            self.mean, self.var, self.count, batch_mean, batch_var, batch_count
        )


def adapter(batches):
    rms = RunningMeanStd(batches[0].shape[1:])
    for batch in batches:
        rms.update(batch)
    return rms.mean, rms.var
