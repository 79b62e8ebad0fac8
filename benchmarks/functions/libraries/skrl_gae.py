"""Calls skrl's compute_gae for torch."""

import torch
from skrl.agents.torch.ppo.ppo import compute_gae


def gae(rewards, values, dones, last_value, gamma, gae_lambda):
    returns, advantages = compute_gae(
        rewards=rewards,
        terminated=dones,
        truncated=torch.zeros_like(dones),
        values=values,
        last_values=last_value,
        discount_factor=gamma,
        lambda_coefficient=gae_lambda,
    )
    return advantages, returns
