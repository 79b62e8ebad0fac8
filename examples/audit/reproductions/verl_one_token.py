"""verl: whitening refuses a batch of one valid token

In 0.9.1, `masked_whiten` raises an error on purpose there, and so does every estimator that whitens. It takes
a whole batch with one valid token. No training run was made.
"""

import torch
from verl.trainer.ppo.core_algos import compute_gae_advantage_return

one = torch.ones(1, 1)
try:
    compute_gae_advantage_return(one, one, one, 1.0, 1.0)
except ValueError as error:
    print(error)
else:
    raise AssertionError("one token was whitened")
