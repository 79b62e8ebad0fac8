"""OpenRLHF: credit fades across masked tokens

In 0.11.2, GAE and the discounted returns treat a masked token, such as a tool's output, as a step with no
reward and a value of 0. So an action's credit depends on how much the tool printed after it. With the default
gamma and lambda of 1 nothing is lost. No training run was made.
"""

import sys
from importlib import import_module
from unittest.mock import MagicMock

import torch

for name in ("deepspeed", "flash_attn.bert_padding", "flash_attn.utils.distributed"):
    sys.modules[name] = MagicMock(__spec__=MagicMock())  # they need a GPU, and compute nothing here
sys.modules["openrlhf.trainer.ray.launcher"] = MagicMock()
maker = import_module("openrlhf.trainer.ppo_utils.experience_maker").RemoteExperienceMaker

for gap in (0, 1, 50):
    mask, rewards = torch.tensor([[1] + [0] * gap + [1]]), torch.tensor([[0.0] * (1 + gap) + [1]])
    advantage = maker.get_advantages_and_returns(None, 0 * rewards, rewards, mask, 1.0, 0.95)[0][0, 0]
    discounted = maker.get_cumulative_returns(None, rewards, mask, 0.95)[0, 0]
    print(f"a gap of {gap}: advantage {advantage:.3f} at lambda 0.95, return {discounted:.3f} at gamma 0.95")
    assert max(abs(each - 0.95 ** (1 + gap)) for each in (advantage, discounted)) < 1e-6
    assert maker.get_advantages_and_returns(None, 0 * rewards, rewards, mask, 1.0, 1.0)[0][0, 0] == 1
