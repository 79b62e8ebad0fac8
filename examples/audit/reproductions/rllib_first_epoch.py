"""RLlib: the first epoch is not shuffled

`shuffle_batch_per_epoch` shuffles the batch after each pass over it, so the first epoch's minibatches are
consecutive steps. Later epochs are shuffled, so this matters most with few epochs.
"""

import numpy as np
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.minibatch_utils import MiniBatchCyclicIterator

batch = SampleBatch({"obs": np.arange(16)}).as_multi_agent()
minibatches = MiniBatchCyclicIterator(batch, num_epochs=2, minibatch_size=4, shuffle_batch_per_epoch=True)
rows = [minibatch["default_policy"]["obs"].tolist() for minibatch in minibatches]
print("the first epoch:", rows[:4])
assert rows[:4] == np.arange(16).reshape(4, 4).tolist() != rows[4:]
