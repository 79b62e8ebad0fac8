"""GAE as a reverse lax.scan over the trajectory."""

import jax
import jax.numpy as jnp


def calculate_gae(rewards, values, dones, last_value, gamma, gae_lambda):
    def step(carry, transition):
        gae, next_value = carry
        reward, value, done = transition
        delta = reward + gamma * next_value * (1 - done) - value
        gae = delta + gamma * gae_lambda * (1 - done) * gae
        return (gae, value), gae

    init = (jnp.zeros_like(last_value), last_value)
    xs = (rewards, values, dones.astype(values.dtype))
    _, advantages = jax.lax.scan(step, init, xs, reverse=True)
    return advantages, advantages + values
