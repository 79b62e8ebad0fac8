"""Calls sb3-contrib's MaskableCategorical.entropy."""

from sb3_contrib.common.maskable.distributions import MaskableCategorical


def entropy(logits, mask):
    return MaskableCategorical(logits=logits, masks=mask).entropy()
