"""The same maths in other styles: lists, filters, scans, float32, in place, torch and JAX."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import torch


def with_lists(rewards, values, dones, last_value, gamma, lam):
    values = [*values, last_value]
    running, result = 0.0, []
    for step in range(len(rewards) - 1, -1, -1):
        if dones[step]:
            running = rewards[step] - values[step]
        else:
            running = rewards[step] + gamma * values[step + 1] - values[step] + gamma * lam * running
        result.insert(0, float(running))
    return result


def path_by_path(rewards, values, next_values, terminated, truncated, gamma, gae_lambda):
    """Each episode's errors go through a filter."""
    ends = [t + 1 for t in range(len(rewards)) if terminated[t] or truncated[t] or t == len(rewards) - 1]
    pieces = []
    for start, end in itertools.pairwise([0, *ends]):
        path = np.append(values[start:end], 0 if terminated[end - 1] else next_values[end - 1])
        errors = rewards[start:end] + gamma * path[1:] - path[:-1]
        kernel = (gamma * gae_lambda) ** np.arange(len(errors))
        pieces.append(np.convolve(errors[::-1], kernel)[: len(errors)][::-1])
    return np.concatenate(pieces)


def lambda_returns_in_float32(rewards, values, dones, last_value, gamma, gae_lambda):
    rewards, values, alive = (np.asarray(array, np.float32) for array in (rewards, values, 1 - dones))
    returns = np.empty_like(rewards)
    target = following = np.asarray(last_value, np.float32)
    for t in reversed(range(len(rewards))):
        mixed = np.float32(1 - gae_lambda) * following + np.float32(gae_lambda) * target
        returns[t] = target = rewards[t] + np.float32(gamma) * alive[t] * mixed
        following = values[t]
    return returns - values, returns


def in_place(rewards, values, next_values, terminated, dones, gamma, gae_lambda):
    next_values[terminated] = 0
    rewards += gamma * next_values - values
    for t in range(len(rewards) - 2, -1, -1):
        rewards[t] += gamma * gae_lambda * ~dones[t] * rewards[t + 1]
    return rewards


def torch_starts(rewards, values, dones, next_value, next_done, gamma, gae_lambda):
    advantages, carried = torch.zeros_like(rewards), 0
    for t in reversed(range(len(rewards))):
        is_last = t == len(rewards) - 1
        alive = 1.0 - (next_done if is_last else dones[t + 1])
        following = next_value if is_last else values[t + 1]
        carried = rewards[t] + gamma * alive * (following + gae_lambda * carried) - values[t]
        advantages[t] = carried
    return advantages, advantages + values


def jax_scan(cut=True):
    def function(rewards, values, dones, last_value, gamma, gae_lambda):
        def step(carry, row):
            (carried, following), (reward, value, done) = carry, row
            error = reward + gamma * following * (1 - done) - value
            carried = error + gamma * gae_lambda * (1 - done * cut) * carried
            return (carried, value), carried

        start = jnp.zeros_like(last_value), last_value
        return jax.lax.scan(step, start, (rewards, values, dones), reverse=True)[1]

    return function


def jax_loop(rewards, values, next_values, terminated, dones, gamma, gae_lambda):
    errors = rewards + gamma * jnp.where(terminated, 0, next_values) - values
    carried, rows = 0.0, []
    for t in reversed(range(len(rewards))):
        carried = errors[t] + gamma * gae_lambda * (1 - dones[t]) * carried
        rows.append(carried)
    return jnp.stack(rows[::-1])


def jax_surrogate(pick):
    def function(log_probs, old_log_probs, advantages, clip_range):
        ratios = jnp.exp(log_probs - old_log_probs)
        return -pick(
            ratios * advantages, jnp.clip(ratios, 1 - clip_range, 1 + clip_range) * advantages
        ).mean()

    return function


def surrogate_by_hand(log_probs, old_log_probs, advantages, clip_range):
    total = 0.0
    for new, old, advantage in zip(log_probs, old_log_probs, advantages, strict=True):
        ratio = math.exp(new - old)
        total -= advantage * (min(ratio, 1 + clip_range) if advantage > 0 else max(ratio, 1 - clip_range))
    return total / len(advantages)


def guarded_surrogate(log_probs, old_log_probs, advantages, clip_range, mask):
    ratios = (log_probs - old_log_probs).clamp(-20, 20).exp()
    losses = torch.maximum(-advantages * ratios, -advantages * ratios.clamp(1 - clip_range, 1 + clip_range))
    return (losses * mask).sum() / (mask.sum() + 1e-8), {"ratio": ratios.mean()}


def clipped_critic(values, old_values, returns, clip_range_vf):
    return ((old_values + (values - old_values).clamp(-clip_range_vf, clip_range_vf) - returns) ** 2).mean()


def guarded_entropy(logits, mask):
    probs = torch.softmax(logits, -1) * mask
    probs = probs / probs.sum(-1, keepdim=True)
    return -(probs * torch.log(probs + 1e-7)).sum(-1)


def whitened_tokens(advantages, mask):
    count = mask.sum()
    mean = (advantages * mask).sum() / count
    variance = ((advantages - mean) ** 2 * mask).sum() / max(count - 1, 1)
    return (advantages - mean) * torch.rsqrt(variance + 1e-8)


def standardized_in_place(advantages):
    advantages = advantages.astype(np.float32)
    advantages -= advantages.mean()
    advantages /= advantages.std() + 1e-5
    return advantages


def sums_of_powers(batches):
    count = sum(len(batch) for batch in batches)
    mean = sum(batch.astype(np.float32).sum(0) for batch in batches) / count
    return mean, sum((batch.astype(np.float32) ** 2).sum(0) for batch in batches) / count - mean**2


def token_by_token(rewards, values, mask, gamma, gae_lambda):
    advantages = torch.zeros_like(rewards)
    for row in range(len(rewards)):
        following = carried = 0
        for t in reversed(mask[row].nonzero().flatten().tolist()):
            carried = rewards[row, t] + gamma * following - values[row, t] + gamma * gae_lambda * carried
            advantages[row, t], following = carried, values[row, t]
    return advantages


STYLED = [
    ("gae", "", with_lists),
    ("gae", "", path_by_path),
    ("gae", "", lambda_returns_in_float32),
    ("gae", "", in_place),
    ("gae", "", torch_starts, "torch"),
    ("gae", "", jax_scan(), "jax"),
    ("gae", "", jax_loop, "jax"),
    ("gae", "trace-crosses-episode", jax_scan(cut=False), "jax"),
    ("policy_loss", "", surrogate_by_hand),
    ("policy_loss", "log-ratio-clamped", guarded_surrogate, "torch"),
    ("policy_loss", "", jax_surrogate(jnp.minimum), "jax"),
    ("policy_loss", "wrong-clipping", jax_surrogate(jnp.maximum), "jax"),
    ("value_loss", "value-clip-only", clipped_critic, "torch"),
    ("entropy", "mask-after-softmax", guarded_entropy, "torch"),
    ("standardize", "sample-std epsilon-under-root", whitened_tokens, "torch"),
    ("standardize", "", standardized_in_place),
    ("running_moments", "variance-cancels", sums_of_powers),
    ("token_gae", "", token_by_token, "torch"),
]
