"""A jitted squared-error critic loss."""

import jax
import jax.numpy as jnp


@jax.jit
def critic_loss(values, returns):
    targets = jax.lax.stop_gradient(returns)
    error = values - targets
    squared = jnp.square(error)
    return 0.5 * squared.mean()
