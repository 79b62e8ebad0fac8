"""An actor's loss module that takes the larger of two negated surrogates."""

import torch
from torch import nn


class ActorLoss(nn.Module):
    def __init__(self, clip_coef=0.2):
        super().__init__()
        self.low = 1.0 - clip_coef
        self.high = 1.0 + clip_coef

    @staticmethod
    def importance_ratio(new_logp, old_logp):
        logratio = new_logp - old_logp
        return logratio.exp()

    def forward(self, new_logp, old_logp, adv):
        ratio = self.importance_ratio(new_logp, old_logp)
        pg_loss1 = -adv * ratio
        pg_loss2 = -adv * ratio.clamp(self.low, self.high)
        return torch.max(pg_loss1, pg_loss2).mean()


def policy_loss(log_probs, old_log_probs, advantages, clip_range):
    return ActorLoss(clip_range)(log_probs, old_log_probs, advantages)
