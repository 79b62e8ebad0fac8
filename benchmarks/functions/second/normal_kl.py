"""Exact KL between two diagonal Gaussian policies, for an adaptive learning rate."""

from typing import NamedTuple

import jax
import jax.numpy as jnp


class DiagNormal(NamedTuple):
    loc: jax.Array
    log_scale: jax.Array

    def variance(self):
        return jnp.exp(2.0 * self.log_scale)

    def kl_to(self, other):
        log_term = other.log_scale - self.log_scale
        spread = self.variance() + jnp.square(self.loc - other.loc)
        per_dim = log_term + spread / (2.0 * other.variance()) - 0.5
        return per_dim.sum(-1)


def policy_kl(mean, log_std, old_mean, old_log_std):
    return DiagNormal(old_mean, old_log_std).kl_to(DiagNormal(mean, log_std))
