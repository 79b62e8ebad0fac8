"""verl: the two RLOO estimators disagree on a group of one

In 0.9.1, a response that is alone in its group keeps its whole reward under `rloo`, as it does under `grpo`,
and gets 0 under `rloo_vectorized`. Leave-one-out has no baseline there, so either can be defended, but one
estimator cannot replace the other. It takes one sample for each prompt, or groups that were thinned. No
training run was made.
"""

import numpy as np
import torch
from verl.trainer.ppo.core_algos import get_adv_estimator_fn

for name, expected in [("grpo", 5), ("rloo", 5), ("rloo_vectorized", 0)]:
    advantage, _ = get_adv_estimator_fn(name)(torch.tensor([[5.0]]), torch.ones(1, 1), np.zeros(1))
    print(f"{name}: a lone reward of 5 has the advantage {advantage.item():.0f}")
    assert abs(advantage - expected) < 1e-4
