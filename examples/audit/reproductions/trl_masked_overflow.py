"""TRL: a masked token's ratio can turn the loss to NaN

In 1.20.0, `GRPOTrainer` takes the exponential first and multiplies by the mask afterwards. A log-ratio above
88.7 overflows float32, and infinity times 0 is NaN. By its source the trainer gives padding a log-probability
of 0, so this takes a token of a tool's output whose log-probability rises that much between sampling and the
update. It is not shown that training ever produces one.
"""

from unittest.mock import MagicMock

import torch
from trl import GRPOTrainer

self = MagicMock(loss_type="dapo", importance_sampling_level="token", epsilon_low=0.2, epsilon_high=0.2)
self.configure_mock(beta=0, top_entropy_quantile=1, off_policy_mask_threshold=None, use_vllm=False)
self.accelerator = MagicMock(num_processes=1, gather=lambda x: x, reduce=lambda x, reduction: x)
self.aux_loss_enabled, self.args.delta = False, None
self._entropy_bonus_enabled = False
self.current_gradient_accumulation_steps = self.args.steps_per_generation = 1

ones, zeros = torch.ones(1, 2), torch.zeros(1, 2)
self._get_per_token_logps_and_entropies.return_value = zeros, zeros, None
inputs = dict.fromkeys(["prompt_ids", "prompt_mask", "completion_ids", "completion_mask"], ones)
inputs |= {"tool_mask": torch.tensor([[1, 0]]), "advantages": -ones, "num_items_in_batch": torch.tensor(1)}
for masked in (-80.0, -200.0):
    loss = GRPOTrainer._compute_loss(
        self, None, inputs | {"old_per_token_logps": torch.tensor([[0, masked]])}
    )
    print(f"a masked old log-probability of {masked}: loss {loss}")
    assert loss.isnan() == (masked == -200)
