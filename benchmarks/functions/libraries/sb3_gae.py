"""Calls Stable-Baselines3's RolloutBuffer.compute_returns_and_advantage."""

import torch
from gymnasium.spaces import Discrete
from stable_baselines3.common.buffers import RolloutBuffer


def gae(rewards, values, episode_starts, last_value, last_done, gamma, gae_lambda):
    space, (size, n_envs) = Discrete(2), rewards.shape
    buffer = RolloutBuffer(size, space, space, "cpu", gae_lambda=gae_lambda, gamma=gamma, n_envs=n_envs)
    buffer.rewards[:] = rewards
    buffer.values[:] = values
    buffer.episode_starts[:] = episode_starts
    buffer.compute_returns_and_advantage(torch.as_tensor(last_value), last_done)
    return buffer.advantages, buffer.returns
