"""verl: a group of equal rewards gets an advantage from rounding

In 0.9.1, `grpo` divides the rounding error of a tied group's float32 mean by its deviation plus 1e-6. The
result grows with the rewards' size. `gdpo` then whitens the batch, which scales the error up to about 1 if
every group is tied. Which ties round may differ between processors. No training run was made.
"""

import numpy as np
import torch
from verl.trainer.ppo.core_algos import get_adv_estimator_fn

for name, reward in [("grpo", 1.0), ("grpo", 0.7), ("grpo", 70.7), ("gdpo", 0.7)]:
    rewards = torch.tensor([[reward]] * 8 + [[0]] * 8)
    advantages, _ = get_adv_estimator_fn(name)(rewards, torch.ones(16, 1), np.arange(16) // 8)
    print(f"{name}, 8 rewards of {reward} beside a group of zeros: {advantages[0, 0]:.3f} each")
    assert (advantages[0, 0].abs() > 0.01) == (reward != 1)
