"""rlax's functions under the oracle. It has no collector and no update.

The adapter turns the flags that end an episode into discounts, as any caller must.
"""

from functools import partial

import jax
import jax.numpy as jnp
import rlax

from refppo import oracle


def gae(rewards, values, dones, last_value, gamma, gae_lambda):
    every = jnp.append(values, last_value)
    return rlax.truncated_generalized_advantage_estimation(rewards, gamma * (1.0 - dones), gae_lambda, every)


def lambda_returns(rewards, values, next_values, terminated, dones, gamma, gae_lambda):
    """A lambda of 0 on an episode's last step is how a caller marks a time limit."""
    return rlax.lambda_returns(rewards, gamma * (1.0 - terminated), next_values, gae_lambda * (1.0 - dones))


def discounted_returns(rewards, dones, last_value, gamma):
    return rlax.discounted_returns(rewards, gamma * (1.0 - dones), last_value)


def policy_loss(ratios, advantages, clip_range):
    return rlax.clipped_surrogate_pg_loss(ratios, advantages, clip_range)


def reports():
    def check(name, function, **options):
        return oracle.check_function(name, jax.jit(function), framework="jax", **options)

    single, softmax, gaussian = partial(check, layout="single"), rlax.softmax(), rlax.gaussian_diagonal()
    yield "GAE", "`truncated_generalized_advantage_estimation`", single("gae", gae)
    yield "returns", "`lambda_returns`", single("returns", lambda_returns)
    yield "returns", "`discounted_returns`", single("returns", discounted_returns)
    yield "policy loss", "`clipped_surrogate_pg_loss`", check("policy_loss", policy_loss)
    yield (
        "value loss",
        "`l2_loss`",
        check("value_loss", lambda values, returns: rlax.l2_loss(values, returns)),
    )
    yield (
        "entropy loss",
        "`entropy_loss`",
        check("entropy_loss", lambda logits: rlax.entropy_loss(logits, jnp.ones(len(logits)))),
    )
    yield (
        "log-probability, entropy, KL",
        "`softmax`, `gaussian_diagonal`",
        (
            check("log_prob", lambda logits, actions: softmax.logprob(actions, logits))
            + check("log_prob", lambda mean, std, actions: gaussian.logprob(actions, mean, std))
            + check("entropy", lambda logits: softmax.entropy(logits))
            + check("entropy", lambda mean, std: gaussian.entropy(mean, std))
            + check("kl", lambda logits, old_logits: softmax.kl(old_logits, logits))
            + check("kl", lambda mean, std, old_mean, old_std: gaussian.kl(old_mean, old_std, mean, std))
        ),
    )
