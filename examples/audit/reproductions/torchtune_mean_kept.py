"""torchtune: whitened advantages get their mean back

In 0.6.1, `estimate_advantages` calls `whiten` with its default, `shift_mean=True`, which adds the mean back.
So the advantages have a deviation of 1 around their raw mean, and all of them can have one sign. verl's
`masked_whiten` has a flag of the same name and default with the opposite sense. The recipe was not run, so
the effect on learning is not shown.
"""

import torch
from torchtune.rlhf import estimate_advantages

rewards, mask = torch.tensor([[10.0], [12.0]]), torch.ones(2, 1, dtype=torch.bool)
low, high = estimate_advantages(0 * rewards, rewards, 1.0, 1.0, mask)[0][:, 0]
print(f"returns 10 and 12 are whitened to {low:.2f} and {high:.2f}, not to -0.71 and 0.71")
assert abs(low + high - 22) < 1e-4
