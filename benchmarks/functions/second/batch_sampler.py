"""Shuffled minibatch indices for several epochs."""

import numpy as np


def generate_batches(batch_size, minibatch_size, epochs):
    rng = np.random.default_rng(0)
    batches = []
    for _ in range(epochs):
        indices = np.arange(batch_size)
        rng.shuffle(indices)
        for start in range(0, batch_size, minibatch_size):
            end = start + minibatch_size
            batches.append(indices[start:end])
    return batches
