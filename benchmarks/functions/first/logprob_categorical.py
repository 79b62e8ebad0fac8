"""Log-probabilities of a categorical policy with illegal actions masked out."""

import numpy as np


def log_softmax(x):
    shifted = x - x.max(axis=-1, keepdims=True)
    total = np.exp(shifted).sum(axis=-1, keepdims=True)
    return shifted - np.log(total)


def log_prob(logits, actions, mask):
    masked = np.where(mask, logits, -np.inf)
    logp = log_softmax(masked)
    rows = np.arange(len(actions))
    return logp[rows, actions]
