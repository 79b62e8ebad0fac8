"""rsl_rl: every epoch of an update has the same minibatches

The indices are permuted once, before the loop over epochs. So each sample meets the same others in every
epoch, and a remainder that does not fill a minibatch is never trained on.
"""

import torch
from rsl_rl.storage import RolloutStorage
from tensordict import TensorDict

storage = RolloutStorage("rl", 4, 8, TensorDict({"policy": torch.zeros(4, 1)}, [4]), [1], "cpu")
for _ in range(8):
    step = RolloutStorage.Transition()
    step.observations = TensorDict({"policy": torch.rand(4, 1)}, [4])
    step.actions = step.values = torch.zeros(4, 1)
    step.rewards = step.dones = step.actions_log_prob = torch.zeros(4)
    step.distribution_params = (torch.zeros(4, 1),)
    storage.add_transition(step)
minibatches = [
    frozenset(each.observations["policy"].flatten().tolist()) for each in storage.mini_batch_generator(4, 5)
]
print(f"5 epochs of 4 minibatches have {len(set(minibatches))} different ones")
assert len(set(minibatches)) == 4
