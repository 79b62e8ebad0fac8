"""torchtune: credit fades across masked tokens

In 0.6.1, `estimate_advantages` uses its mask only for whitening, so a masked token within a response counts
as a step. By its source the recipe masks nothing but the padding after a response, where this does no harm.
It matters to a caller who masks a tool's output. The recipe was not run.
"""

import torch
from torchtune.rlhf import estimate_advantages

for gap in (0, 1):
    mask, rewards = torch.tensor([[True] + [False] * gap + [True]]), torch.tensor([[0.0] * (1 + gap) + [1]])
    _, returns = estimate_advantages(0 * rewards, rewards, 1.0, 0.5, mask)
    print(f"a gap of {gap}: the first token's return is {returns[0, 0]} at lambda 0.5")
    assert returns[0, 0] == 0.5 ** (1 + gap)
