"""Clipped policy gradient loss in its pessimistic max form."""

import jax
import jax.numpy as jnp


def pg_loss(newlogprob, old_logprob, adv, clip_coef):
    adv = jax.lax.stop_gradient(adv)
    logratio = newlogprob - old_logprob
    ratio = jnp.exp(logratio)
    lo, hi = 1.0 - clip_coef, 1.0 + clip_coef
    pg1 = -adv * ratio
    pg2 = -adv * jnp.clip(ratio, lo, hi)
    return jnp.maximum(pg1, pg2).mean()
