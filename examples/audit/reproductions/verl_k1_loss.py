"""verl: k1 as a loss does not pull towards the reference

In 0.9.1, `kl_loss_type` may be `k1`, whose gradient averages to 0 over the policy's own samples. This is no
fault where k1 goes into the reward, and the default for the loss is k3. A comment in the source says that the
expected gradient is not the KL's, and offers `k1+`. Below, the policy is (0.9, 0.1) and the reference is
uniform. No training run was made.
"""

import torch
from verl.trainer.ppo.core_algos import kl_penalty

for form in ("k1", "k1+"):
    logits = torch.tensor([0.9, 0.1]).log().requires_grad_()
    log_probs, reference = logits.log_softmax(0), torch.tensor([0.5, 0.5]).log()
    (log_probs.exp().detach() * kl_penalty(log_probs, reference, form)).sum().backward()
    print(f"{form}: the expected gradient by the first logit is {logits.grad[0]:z.3f}")
    assert (logits.grad[0].abs() < 1e-6) == (form == "k1")
