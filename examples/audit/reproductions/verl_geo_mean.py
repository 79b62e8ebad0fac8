"""verl: the `geo_mean` loss grows with the number of micro-batches

In 0.9.1 it takes a mean over its own micro-batch and ignores the global counts, which `vanilla` divides by.
By its source the FSDP engine adds up the micro-batches' gradients unscaled; the engine was not run. It is
[reported](https://github.com/verl-project/verl/issues/7913) and labelled as a bug. The oracle has no formula
for this loss, so it has no row above.
"""

import torch
from tensordict import TensorDict
from verl.utils.tensordict_utils import assign_non_tensor
from verl.workers.config import ActorConfig, PolicyLossConfig
from verl.workers.utils.losses import ppo_loss


def share(responses, **settings):
    """The loss of one micro-batch of a batch of two. A response is a list of its advantages."""
    advantages = torch.nested.nested_tensor(responses, layout=torch.jagged)
    prompts = torch.nested.nested_tensor([[0]] * len(responses), layout=torch.jagged)
    fields = {"prompts": prompts, "advantages": advantages, "old_log_probs": 0 * advantages}
    fields["responses"] = fields["response_mask"] = torch.ones_like(advantages)
    data = TensorDict(fields, len(responses))
    assign_non_tensor(data, dp_size=1, batch_num_tokens=None, global_batch_size=2)
    config = ActorConfig(strategy="fsdp", rollout_n=1, use_dynamic_bsz=True, **settings)
    log_probs = torch.zeros(sum(1 + len(each) for each in responses))
    return ppo_loss(config, {"log_probs": log_probs}, data)[0].item()


for kind, expected in [("vanilla", -1), ("geo_mean", -2)]:
    settings = {"loss_agg_mode": "seq-mean-token-mean", "policy_loss": PolicyLossConfig(loss_mode=kind)}
    together, split = share([[1.0], [1.0]], **settings), 2 * share([[1.0]], **settings)
    print(f"{kind}: {together} in one micro-batch, {split} in two")
    assert (together, split) == (-1, expected)
