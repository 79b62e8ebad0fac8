"""A factory for the clipped actor loss in JAX."""

import jax
import jax.numpy as jnp


def make_actor_loss(clip_eps):
    def per_sample(logp, logp_old, gae):
        ratio = jnp.exp(logp - logp_old)
        clipped_ratio = jnp.clip(ratio, 1.0 - clip_eps, 1.0 + clip_eps)
        return jnp.minimum(ratio * gae, clipped_ratio * gae)

    def loss_fn(logp, logp_old, gae):
        gae = jax.lax.stop_gradient(gae)
        objective = jax.vmap(per_sample)(logp, logp_old, gae)
        return -jnp.mean(objective)

    return loss_fn


adapter = lambda log_probs, old_log_probs, advantages, clip_range: make_actor_loss(clip_range)(  # noqa: E731
    log_probs, old_log_probs, advantages
)
