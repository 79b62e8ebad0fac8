"""Calls rlax's truncated_generalized_advantage_estimation."""

import jax.numpy as jnp
import rlax


def gae(rewards, values, dones, last_value, gamma, gae_lambda):
    discounts = jnp.where(dones, 0.0, gamma)
    all_values = jnp.append(values, last_value)
    return rlax.truncated_generalized_advantage_estimation(rewards, discounts, gae_lambda, all_values)
