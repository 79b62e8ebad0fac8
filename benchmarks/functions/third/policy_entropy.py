"""The mean entropy of a categorical policy in JAX."""

import jax
import jax.numpy as jnp


def categorical_entropy(logits):
    log_probs = jax.nn.log_softmax(logits, axis=-1)
    probs = jnp.exp(log_probs)
    entropy = -jnp.sum(probs * log_probs, axis=-1)
    return entropy.mean()
