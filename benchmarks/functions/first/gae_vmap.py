"""GAE for one trajectory, jitted and mapped over a batch-major rollout."""

import jax
import jax.numpy as jnp


def td_errors(r, v, discount, bootstrap):
    v_next = jnp.append(v[1:], bootstrap)
    return r + discount * v_next - v


def trajectory_gae(r, v, discount, bootstrap, lam):
    deltas = td_errors(r, v, discount, bootstrap)

    def body(acc, x):
        delta, d = x
        acc = delta + d * lam * acc
        return acc, acc

    _, out = jax.lax.scan(body, jnp.zeros_like(bootstrap), (deltas[::-1], discount[::-1]))
    return out[::-1]


@jax.jit
def batched_gae(rewards, values, dones, last_value, gamma, gae_lambda):
    discounts = gamma * (1.0 - dones.astype(rewards.dtype))
    mapped = jax.vmap(trajectory_gae, in_axes=(0, 0, 0, 0, None))
    return mapped(rewards, values, discounts, last_value, gae_lambda)
