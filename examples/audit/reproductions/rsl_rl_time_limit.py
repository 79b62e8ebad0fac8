"""rsl_rl: a time limit is bootstrapped with the value of the state before the action

Its environments reset at once and give no final observation, so the library adds gamma times the value
that it has. Where one step changes the state little, as in a legged robot's simulation, the
error is small.
"""

from types import SimpleNamespace

import torch
from rsl_rl.algorithms import PPO

stored = []
network = SimpleNamespace(reset=lambda dones: None)
algorithm = SimpleNamespace(
    actor=network,
    critic=network,
    rnd=None,
    device="cpu",
    gamma=0.5,
    transition=SimpleNamespace(values=torch.tensor([[8.0]]), clear=lambda: None),  # V(s) before the action
    storage=SimpleNamespace(add_transition=lambda step: stored.append(step.rewards.item())),
)
PPO.process_env_step(algorithm, None, torch.zeros(1), torch.ones(1), {"time_outs": torch.ones(1)})
print(f"a reward of 0 is stored as {stored[0]}, whatever the final observation is")
assert stored == [0.5 * 8]
