"""TorchRL: `GAE(auto_reset_env=True)` bootstraps from the observation before the step

This is intended: the docstring offers it for environments whose final observation is lost. The docstring
does not say that the bootstrap is also added where a termination falls on the time limit.
"""

import torch
from tensordict import TensorDict
from torchrl.objectives.value import GAE

# Two episodes of one step that hit the time limit. The second terminates as well.
ones, yes = torch.ones(2, 1), torch.ones(2, 1, dtype=torch.bool)
after = {"state_value": 6 * ones, "reward": ones, "done": yes, "truncated": yes}
after["terminated"] = torch.tensor([[False], [True]])
targets = []
for option in (False, True):
    estimator = GAE(gamma=0.5, lmbda=0.5, value_network=None, auto_reset_env=option)
    batch = estimator(TensorDict({"state_value": 2 * ones, "next": after}, [2], names=["time"]))
    targets.append(batch["value_target"].flatten().tolist())
    print(f"auto_reset_env {option}: targets {targets[-1]}")
assert targets == [[4, 1], [2, 2]]
