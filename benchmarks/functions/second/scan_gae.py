"""GAE as a reverse scan."""

import jax
import jax.numpy as jnp


def calculate_gae(rewards, values, dones, last_val, gamma, gae_lambda):
    def _step(carry, transition):
        gae, next_value = carry
        done, value, reward = transition
        delta = reward + gamma * next_value * (1 - done) - value
        gae = delta + gamma * gae_lambda * (1 - done) * gae
        return (gae, value), gae

    init = (jnp.zeros_like(last_val), last_val)
    xs = (dones.astype(values.dtype), values, rewards)
    _, advantages = jax.lax.scan(_step, init, xs, reverse=True)
    return advantages, advantages + values
