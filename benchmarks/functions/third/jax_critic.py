"""The clipped value loss in JAX, built from two helpers."""

import jax
import jax.numpy as jnp


def squared_error(prediction, target):
    error = prediction - jax.lax.stop_gradient(target)
    return jnp.square(error)


def clip_around(value, anchor, radius):
    return anchor + (value - anchor).clip(-radius, radius)


def value_loss(values, old_values, returns, clip_eps=0.2):
    values_clipped = clip_around(values, old_values, clip_eps)
    losses = squared_error(values, returns)
    losses_clipped = squared_error(values_clipped, returns)
    return 0.5 * jnp.maximum(losses, losses_clipped).mean()
