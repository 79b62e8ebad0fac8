"""The exact KL from the old diagonal Gaussian policy to the new one."""

import jax.numpy as jnp


def variance(log_sigma):
    return jnp.exp(2.0 * log_sigma)


def gaussian_kl(mean, log_std, old_mean, old_log_std):
    var = variance(log_std)
    old_var = variance(old_log_std)
    log_term = log_std - old_log_std
    quadratic = (old_var + jnp.square(old_mean - mean)) / (2.0 * var)
    per_dim = log_term + quadratic - 0.5
    return jnp.sum(per_dim, axis=-1).mean()
