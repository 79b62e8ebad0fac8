"""OpenRLHF: k1 as a loss does not pull towards the reference

In 0.11.2, the gradient of `k1` averages to 0 over the policy's own samples. This is no fault where k1 goes
into the reward. By its source the command line prints advice to use k2 or k3 with `--algo.kl.use_loss`,
unless `unbiased_gradient` is set. Below, the policy is (0.9, 0.1) and the reference is uniform. No training
run was made.
"""

import sys
from importlib import import_module
from unittest.mock import MagicMock

import torch

for name in ("deepspeed", "flash_attn.bert_padding", "flash_attn.utils.distributed"):
    sys.modules[name] = MagicMock(__spec__=MagicMock())  # they need a GPU, and compute nothing here
kl = import_module("openrlhf.models.utils").compute_approx_kl

for unbiased in (False, True):
    logits = torch.tensor([0.9, 0.1]).log().requires_grad_()
    log_probs, reference = logits.log_softmax(0), torch.tensor([0.5, 0.5]).log()
    (log_probs.exp().detach() * kl(log_probs, reference, None, "k1", unbiased)).sum().backward()
    print(f"unbiased_gradient {unbiased}: the expected gradient by the first logit is {logits.grad[0]:z.3f}")
    assert (logits.grad[0].abs() < 1e-6) == (not unbiased)
