"""Standardise a rollout's advantages to zero mean and unit variance."""

import numpy as np


def normalize(advantages, eps=1e-8):
    mean = advantages.mean()
    centred = advantages - mean
    var = np.mean(centred**2)
    std = np.sqrt(var)
    return centred / (std + eps)
