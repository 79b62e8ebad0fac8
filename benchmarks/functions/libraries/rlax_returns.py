"""Calls rlax's lambda_returns."""

import jax.numpy as jnp
import rlax


def returns(rewards, values, dones, last_value, gamma, gae_lambda):
    successors = jnp.append(values[1:], last_value)
    return rlax.lambda_returns(rewards, jnp.where(dones, 0.0, gamma), successors, gae_lambda)
