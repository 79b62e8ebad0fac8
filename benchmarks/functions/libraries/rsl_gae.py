"""Calls rsl_rl's PPO.compute_returns on a stand-in for the algorithm."""

from types import SimpleNamespace

import torch
from rsl_rl.algorithms.ppo import PPO


class Critic(torch.nn.Identity):
    def get_hidden_state(self):
        return None

    def reset(self, hidden_state):
        pass


def gae(rewards, values, dones, last_value, gamma, gae_lambda):
    storage = SimpleNamespace(rewards=rewards, values=values, dones=dones, returns=torch.zeros_like(values))
    storage.num_transitions_per_env = len(rewards)
    algorithm = SimpleNamespace(storage=storage, critic=Critic(), gamma=gamma, lam=gae_lambda)
    algorithm.normalize_advantage_per_mini_batch = True
    PPO.compute_returns(algorithm, last_value)
    return storage.advantages, storage.returns
