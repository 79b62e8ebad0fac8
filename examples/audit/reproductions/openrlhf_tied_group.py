"""OpenRLHF: a group of equal rewards can get the largest advantage in the batch

In 0.11.2, `group_norm` divides by the group's deviation plus 1e-9. Where the float32 mean of equal rewards is
off by one rounding, that error is divided by almost nothing. Eight rewards of 0.7 each get 59.6, which the
default `--reward.clip_range` cuts to 10. Rewards of 0 and 1 tie exactly, so it takes fractional ones. Which
ties round depends on the order of summation, and so may differ between processors. No training run was made,
so how often such groups occur, and what they cost, is not shown.
"""

import sys
from importlib import import_module
from types import SimpleNamespace
from unittest.mock import MagicMock

import torch

for name in ("deepspeed", "flash_attn.bert_padding", "flash_attn.utils.distributed"):
    sys.modules[name] = MagicMock(__spec__=MagicMock())  # they need a GPU, and compute nothing here
sys.modules["openrlhf.trainer.ray.launcher"] = MagicMock()
maker = import_module("openrlhf.trainer.ppo_utils.experience_maker").RemoteExperienceMaker


def advantages(rewards, size, clip=(-10, 10)):
    self = maker.__new__(maker)
    self.strategy, self.kl_ctl, self.advantage_estimator = MagicMock(), SimpleNamespace(value=0), "group_norm"
    args = self.strategy.args
    args.algo.advantage = SimpleNamespace(estimator="group_norm", gamma=1.0)
    args.rollout.n_samples_per_prompt, args.reward = size, SimpleNamespace(clip_range=clip)
    ones = torch.ones(len(rewards), 1)
    batch = SimpleNamespace(index=range(len(ones)), rewards=rewards, action_mask=ones, kl=0 * ones, info={})
    return self.compute_advantages_and_returns([batch])[0].advantages[:, 0]


rewards = torch.tensor([0.7] * 8 + [0] * 7 + [1])
clipped, unclipped = advantages(rewards, 8), advantages(rewards, 8, clip=None)
print(f"8 rewards of 0.7: {clipped[0]:.0f} each, not 0 ({unclipped[0]:.1f} before the clip)")
print(f"the one right answer in another group of 8: {clipped[-1]:.2f}")
assert (clipped[:8] == 10).all()
for size in (4, 8, 16):
    ties = advantages((torch.arange(1, 100) / 100).repeat_interleave(size), size)[::size]
    print(f"groups of {size}: {(ties.abs() > 0.5).sum()} of the 99 ties from 0.01 to 0.99 get more than 0.5")
