"""GAE as a reverse scan in JAX."""

import jax
import jax.numpy as jnp


def calculate_gae(rewards, values, dones, last_value, gamma, gae_lambda):
    def step(carry, transition):
        gae, next_value = carry
        reward, value, done = transition
        not_done = 1.0 - done
        delta = reward + gamma * next_value * not_done - value
        gae = delta + gamma * gae_lambda * not_done * gae
        return (gae, value), gae

    initial = (jnp.zeros_like(last_value), last_value)
    _, advantages = jax.lax.scan(step, initial, (rewards, values, dones), reverse=True)
    return advantages, advantages + values
