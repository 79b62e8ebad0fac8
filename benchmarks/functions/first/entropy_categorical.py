"""The mean entropy of a categorical policy, from its logits."""

import torch


def entropy(logits):
    log_p = torch.log_softmax(logits, dim=-1)
    p = log_p.exp()
    p_log_p = p * log_p.clamp(min=torch.finfo(log_p.dtype).min)
    per_state = -p_log_p.sum(dim=-1)
    return per_state.mean()
