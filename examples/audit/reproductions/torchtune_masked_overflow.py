"""torchtune: a masked token's ratio can turn the loss to NaN

In 0.6.1, `PPOLoss` takes the exponential first and multiplies by the mask afterwards. A log-ratio above 88.7
overflows float32, and infinity times 0 is NaN. By its source the recipe sets both log-probabilities of a
masked token to 1, which avoids this, so only other callers can meet it. The recipe was not run.
"""

import torch
from torchtune.rlhf.loss import PPOLoss

zeros, mask = torch.zeros(1, 2), torch.tensor([[True, False]])
for masked in (-80.0, -200.0):
    loss = PPOLoss()(torch.tensor([[0, masked]]), zeros, zeros - 1, zeros, zeros, zeros, mask, mask)[0]
    print(f"a masked old log-probability of {masked}: loss {loss}")
    assert loss.isnan() == (masked == -200)
