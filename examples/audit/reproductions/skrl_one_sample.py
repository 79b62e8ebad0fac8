"""skrl: one sample gives NaN, in the advantages and in the scaler

Advantages are standardised over the whole rollout, so there it takes a rollout of one step in one
environment. `RunningStandardScaler` takes the sample variance of each batch, and PPO feeds it minibatches:
after a minibatch of one, its variance is NaN for good.
"""

import torch
from skrl.agents.torch.ppo.ppo import compute_gae
from skrl.resources.preprocessors.torch import RunningStandardScaler

one, never = torch.ones(1, 1), torch.zeros(1, 1, dtype=torch.bool)
_, advantages = compute_gae(rewards=one, values=one, last_values=one, terminated=never, truncated=never)
scaler = RunningStandardScaler(1, device="cpu")
scaler(one, train=True)
scaler(torch.arange(8.0)[:, None], train=True)
print(f"advantage {advantages.item()}, variance {scaler.running_variance.item()}")
assert advantages.isnan()
assert scaler.running_variance.isnan()
