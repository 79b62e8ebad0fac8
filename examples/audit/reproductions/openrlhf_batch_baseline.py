"""OpenRLHF: two estimators take their baseline from the whole batch

In 0.11.2, `reinforce` and `flash_reinforce` ignore the groups, so every response to an easy prompt is pushed
up. That is their design, since they also serve one sample for each prompt: the oracle calls it a fault
because it is asked about groups. `reinforce` also clips each reward to `--reward.clip_range`, which is 10
either way by default, so 10 and 50 count the same. No training run was made.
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

for name in ("dr_grpo", "flash_reinforce", "reinforce"):
    self = maker.__new__(maker)
    self.strategy, self.kl_ctl, self.advantage_estimator = MagicMock(), SimpleNamespace(value=0), name
    args = self.strategy.args
    args.algo.advantage = SimpleNamespace(estimator=name, gamma=1.0, no_std_norm=False)
    args.rollout.n_samples_per_prompt, args.reward = 2, SimpleNamespace(clip_range=(-10, 10))
    ones, rewards = torch.ones(4, 1), torch.tensor([0.0, 0, 10, 50])
    batch = SimpleNamespace(index=range(4), rewards=rewards, action_mask=ones, kl=0 * ones, info={})
    advantages = self.compute_advantages_and_returns([batch])[0].advantages[:, 0].tolist()
    print(f"{name}: the groups [0, 0] and [10, 50] get {advantages}")
    assert (advantages[0] == 0) == (name == "dr_grpo")
    assert (advantages[2] == advantages[3]) == (name == "reinforce")
