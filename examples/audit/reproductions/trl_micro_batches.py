"""TRL: `bnpo` and the entropy bonus depend on how the batch is split

In 1.20.0, both take a mean over each micro-batch's tokens and then average those means, so a token weighs
more in a micro-batch that has few. The default loss, `dapo`, divides by the whole step's tokens, but its
entropy bonus does not: a comment in the source says that the two means can differ. The bonus is off by
default, and the oracle has no check for it. No training run was made.
"""

from unittest.mock import MagicMock

import torch
from trl import GRPOTrainer

self = MagicMock(loss_type="dapo", importance_sampling_level="token", epsilon_low=0.2, epsilon_high=0.2)
self.configure_mock(beta=0, top_entropy_quantile=1, off_policy_mask_threshold=None, use_vllm=False)
self.accelerator = MagicMock(num_processes=1, gather=lambda x: x, reduce=lambda x, reduction: x)
self.aux_loss_enabled, self.args.delta = False, None
self.use_adaptive_entropy, self.entropy_coef = False, 1.0
MASK, NUMBERS = torch.tensor([[1, 0, 0], [1, 1, 1]]), torch.tensor([[4.0, 0, 0], [1, 1, 1]])


def total(parts, bonus):
    """Minus the step's loss. The numbers are the entropies if there is a bonus, or else the advantages."""
    self._entropy_bonus_enabled = bonus
    self.current_gradient_accumulation_steps = self.args.steps_per_generation = parts
    loss = 0
    for mask, numbers in zip(MASK.chunk(parts), NUMBERS.chunk(parts)):
        self._get_per_token_logps_and_entropies.return_value = 0 * numbers, numbers, None
        inputs = dict.fromkeys(["prompt_ids", "prompt_mask", "completion_ids", "completion_mask"], mask)
        inputs |= {"advantages": numbers * (not bonus), "num_items_in_batch": MASK.sum()}
        loss += GRPOTrainer._compute_loss(self, None, inputs).item()
    return -loss


for self.loss_type, bonus, expected in [("dapo", False, 1.75), ("bnpo", False, 2.5), ("dapo", True, 2.5)]:
    together, split = total(1, bonus), total(2, bonus)
    print(f"{self.loss_type}{', entropy bonus' * bonus}: {together} in one micro-batch, {split} in two")
    assert (together, split) == (1.75, expected)
