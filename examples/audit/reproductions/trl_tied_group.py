"""TRL: a group of equal rewards gets a small advantage from rounding

In 1.20.0, `GRPOTrainer` divides the rounding error of a tied group's float32 mean by its deviation plus 1e-4.
That epsilon keeps the result small for rewards near 1. It grows with the rewards' size, and which ties round
may differ between processors. At 0.7 it is within the oracle's tolerance, so no row above names it. No
training run was made.
"""

from unittest.mock import MagicMock

import torch
from accelerate import Accelerator
from trl import GRPOTrainer

self = MagicMock(accelerator=Accelerator(cpu=True), num_generations=8, reward_weights=torch.ones(1), beta=0)
self.configure_mock(multi_objective_aggregation="sum_then_normalize", scale_rewards="group")
for unused in ("environment_factories", "environments", "tools", "pad_to_multiple_of"):
    setattr(self, unused, None)
self.mask_truncated_completions = self.model.is_gradient_checkpointing = False
self._tokenizer.pad_token_id = 0
self._generate.return_value = [[1]] * 8, [[1]] * 8, None, [""] * 8, None, None, {}, None, []
self._get_per_token_logps_and_entropies.return_value = None, None, None

for reward in (1.0, 0.7, 70.7):
    self._calculate_rewards.return_value = torch.full((8, 1), reward)
    advantages = GRPOTrainer._generate_and_score_completions(self, [{"prompt": ""}] * 8)["advantages"]
    print(f"8 rewards of {reward}: {advantages[0]:.4f} each")
    assert (advantages[0] != 0) == (reward != 1)
