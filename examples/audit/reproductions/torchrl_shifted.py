"""TorchRL: `GAE(shifted=True)` bootstraps a termination just before the steps that it drops

Each time limit takes a slot of `shifted_budget`, and steps that no longer fit are masked. That much is
documented. But the last step that is kept has its `terminated` flag cleared, so a real end there is
bootstrapped, and the error runs back through its episode. It touches at most one episode for each
environment and rollout. A budget that drops nothing avoids it.
"""

import torch
from tensordict import TensorDict
from torchrl.modules import ValueOperator
from torchrl.objectives.value import GAE

# Three episodes of one step: a time limit, a termination and a cut. Every value is 4 and every reward 1.
fours, flags = torch.full((3, 1), 4.0), torch.tensor([[[1], [1], [0]], [[0], [1], [0]]]).bool()
after = {"observation": fours, "reward": torch.ones(3, 1), "done": flags[0], "terminated": flags[1]}
critic, targets = ValueOperator(torch.nn.Identity(), ["observation"]), []
for shifted in (False, True):
    estimator = GAE(gamma=0.5, lmbda=0.5, value_network=critic, shifted=shifted)
    batch = estimator(TensorDict({"observation": fours, "next": after}, [3], names=["time"]))
    targets.append(batch["value_target"][1].item())
    print(f"shifted {shifted}: the terminal step's target is {targets[-1]}")
assert batch["shifted_valid"][1]
assert targets == [1, 3]
