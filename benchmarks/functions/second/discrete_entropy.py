"""Entropy of a softmax policy, computed stably from logits."""

import jax.numpy as jnp


def entropy(logits):
    shifted = logits - jnp.max(logits, axis=-1, keepdims=True)
    weights = jnp.exp(shifted)
    z = jnp.sum(weights, axis=-1, keepdims=True)
    p = weights / z
    logp = shifted - jnp.log(z)
    return -jnp.sum(p * logp, axis=-1)
