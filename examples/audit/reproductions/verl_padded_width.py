"""verl: without `loss_scale_factor`, the Dr. GRPO loss depends on how the batch is split

In 0.9.1, `seq-mean-token-sum-norm` then divides by the width of the mask. Given nested tensors, `ppo_loss`
pads each micro-batch to its own longest response, so a short response weighs more when it is among short
ones. That is the bias by length which this mode is meant to remove. The configuration's comment advises a
constant factor, which cures it. By its source the default trainer keeps responses nested, but the trainer was
not run.
"""

import torch
from tensordict import TensorDict
from verl.utils.tensordict_utils import assign_non_tensor
from verl.workers.config import ActorConfig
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


short, long = [1.0], [-1.0] * 4
for factor in (None, 4):
    settings = {"loss_agg_mode": "seq-mean-token-sum-norm", "loss_scale_factor": factor}
    together, split = share([short, long], **settings), share([short], **settings) + share([long], **settings)
    print(f"loss_scale_factor {factor}: {together} in one micro-batch, {split} in two")
    assert (together, split) == (0.375, 0.375 if factor else 0)
