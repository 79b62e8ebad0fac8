"""The clipped actor loss in JAX."""

import jax
import jax.numpy as jnp


def actor_loss(log_probs, old_log_probs, advantages, clip_eps=0.2):
    advantages = jax.lax.stop_gradient(advantages)
    ratio = jnp.exp(log_probs - old_log_probs)
    clipped_ratio = jnp.clip(ratio, 1.0 - clip_eps, 1.0 + clip_eps)
    unclipped = ratio * advantages
    clipped = clipped_ratio * advantages
    objective = jnp.minimum(unclipped, clipped)
    return -objective.mean()
