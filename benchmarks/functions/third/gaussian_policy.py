"""The log-density of a diagonal Gaussian policy in JAX."""

import jax.numpy as jnp


def normal_log_density(x, loc, log_scale):
    scale = jnp.exp(log_scale)
    z = (x - loc) / scale
    log_normalizer = log_scale + 0.5 * jnp.log(2.0 * jnp.pi)
    return -0.5 * z**2 - log_normalizer


def gaussian_log_prob(mean, log_std, actions):
    per_dimension = normal_log_density(actions, mean, log_std)
    return per_dimension.sum(axis=-1)
