"""verl: `grpo` computes its statistics in the rewards' precision

In 0.9.1, rewards in bfloat16 that are close together share one rounded mean. By their source
`NaiveRewardManager` and the agent loop store rewards in float32, so it is not shown that training ever passes
bfloat16.
"""

import numpy as np
import torch
from verl.trainer.ppo.core_algos import compute_grpo_outcome_advantage

for dtype in (torch.float32, torch.bfloat16):
    rewards = torch.tensor([[1], [1 + 1 / 128]], dtype=dtype)
    low, high = compute_grpo_outcome_advantage(rewards, torch.ones(2, 1), np.zeros(2))[0][:, 0]
    print(f"rewards 1 and 1 + 1/128 in {dtype}: advantages {low:.2f} and {high:.2f}")
    assert (low == 0) == (dtype == torch.bfloat16)
