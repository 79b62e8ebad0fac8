"""OpenRLHF: the KL penalty has no gradient on the tokens that drifted most

In 0.11.2, `compute_approx_kl` clamps every estimator to between -10 and 10. k3 reaches 10 where a token's
log-probability is 2.61 below the reference's, and beyond that the token is no longer pulled back. The clamp
is deliberate, and `unbiased_gradient` keeps a gradient. How many tokens drift so far in training is not
shown.
"""

import sys
from importlib import import_module
from unittest.mock import MagicMock

import torch

for name in ("deepspeed", "flash_attn.bert_padding", "flash_attn.utils.distributed"):
    sys.modules[name] = MagicMock(__spec__=MagicMock())  # they need a GPU, and compute nothing here
kl = import_module("openrlhf.models.utils").compute_approx_kl

for drift, unbiased in [(-2.6, False), (-2.62, False), (-2.62, True)]:
    log_prob = torch.tensor(drift - 1, requires_grad=True)
    penalty = kl(log_prob, torch.tensor(-1.0), kl_estimator="k3", unbiased_gradient=unbiased)
    penalty.backward()
    print(f"log-ratio {drift}, unbiased_gradient {unbiased}: k3 {penalty:.2f}, gradient {log_prob.grad:z.2f}")
    assert (log_prob.grad == 0) == (drift < -2.61 and not unbiased)
