"""verl: the KL penalty has no gradient on the tokens that drifted most

In 0.9.1, `low_var_kl`, which is k3 and the default `kl_loss_type`, is clamped at 10. It gets there where a
token's log-probability is 2.61 below the reference's, and beyond that the token is no longer pulled back. The
clamp is deliberate, and `k3+` keeps a gradient. How many tokens drift so far in training is not shown.
"""

import torch
from verl.trainer.ppo.core_algos import kl_penalty

for drift, form in [(-2.6, "low_var_kl"), (-2.62, "low_var_kl"), (-2.62, "k3+")]:
    log_prob = torch.tensor(drift - 1, requires_grad=True)
    penalty = kl_penalty(log_prob, torch.tensor(-1.0), form)
    penalty.backward()
    print(f"log-ratio {drift}, {form}: penalty {penalty:.2f}, gradient {log_prob.grad:z.2f}")
    assert (log_prob.grad == 0) == (drift < -2.61 and form == "low_var_kl")
