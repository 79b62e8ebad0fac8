"""Clipped value loss."""

import jax.numpy as jnp


def vf_loss(values, old_values, returns, clip_eps):
    v_clip = old_values + (values - old_values).clip(-clip_eps, clip_eps)
    l1 = jnp.square(values - returns)
    l2 = jnp.square(v_clip - returns)
    return 0.5 * jnp.maximum(l1, l2).mean()
