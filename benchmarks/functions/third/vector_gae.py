"""GAE over vectorised environments, with separate flags for terminations and time limits."""

import numpy as np


def compute_gae(rewards, values, next_values, terminated, truncated, gamma=0.99, gae_lambda=0.95):
    num_steps, num_envs = rewards.shape
    dones = np.logical_or(terminated, truncated)
    advantages = np.zeros((num_steps, num_envs), dtype=np.float32)
    gae = np.zeros(num_envs)
    for t in range(num_steps - 1, -1, -1):
        bootstrap = np.where(terminated[t], 0.0, next_values[t])
        delta = rewards[t] + gamma * bootstrap - values[t]
        gae = delta + gamma * gae_lambda * (1.0 - dones[t]) * gae
        advantages[t] = gae
    returns = advantages + values
    return advantages, returns
