"""torchtune: a batch of one valid token is whitened to NaN

In 0.6.1, `whiten` divides the variance by n - 1, and `estimate_advantages` always calls it. It takes a whole
batch with one valid token. The recipe was not run.
"""

import torch
from torchtune.rlhf import estimate_advantages

one = torch.ones(1, 1)
advantage, _ = estimate_advantages(one, one, 1.0, 1.0, one.bool())
print(f"the advantage of a lone token is {advantage.item()}")
assert advantage.isnan()
