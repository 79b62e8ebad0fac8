"""Calls rlax's clipped_surrogate_pg_loss."""

import jax.numpy as jnp
import rlax


def policy_loss(log_probs, old_log_probs, advantages, clip_range):
    return rlax.clipped_surrogate_pg_loss(jnp.exp(log_probs - old_log_probs), advantages, clip_range)
