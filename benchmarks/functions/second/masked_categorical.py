"""Log-probabilities for a board game policy with illegal moves."""

import jax
import jax.numpy as jnp


def hide_illegal(logits, legal):
    return jnp.where(legal, logits, -1e9)


def normalise(logits):
    return logits - jax.nn.logsumexp(logits, axis=-1, keepdims=True)


def action_log_prob(logits, actions, mask):
    masked = hide_illegal(logits, mask)
    log_p = normalise(masked)
    chosen = jax.nn.one_hot(actions, logits.shape[-1])
    return jnp.sum(chosen * log_p, axis=-1)
