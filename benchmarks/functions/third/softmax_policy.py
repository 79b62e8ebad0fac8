"""Log-probabilities of a softmax policy with invalid-action masking."""

import numpy as np


def log_softmax(x):
    shifted = x - x.max(axis=-1, keepdims=True)
    total = np.exp(shifted).sum(axis=-1, keepdims=True)
    return shifted - np.log(total)


def action_log_prob(logits, actions, mask):
    logits = np.where(mask, logits, -1e9)
    log_probs = log_softmax(logits)
    rows = np.arange(len(actions))
    return log_probs[rows, actions]
