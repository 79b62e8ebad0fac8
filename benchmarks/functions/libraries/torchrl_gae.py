"""Calls TorchRL's generalized_advantage_estimate."""

from torchrl.objectives.value.functional import generalized_advantage_estimate


def gae(rewards, values, next_values, dones, terminated, gamma, gae_lambda):
    inputs = [each.T.unsqueeze(-1) for each in (values, next_values, rewards, dones, terminated)]
    advantages, targets = generalized_advantage_estimate(gamma, gae_lambda, *inputs)
    return advantages.squeeze(-1).T, targets.squeeze(-1).T
