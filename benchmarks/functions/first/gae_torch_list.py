"""GAE in torch, collected in a list."""

import torch


@torch.no_grad()
def get_advantages(rewards, values, dones, last_value, gamma, tau):
    masks = 1.0 - dones.float()
    values = torch.cat([values, last_value.unsqueeze(0)])
    gae = torch.zeros_like(last_value)
    steps = []
    for i in range(rewards.size(0) - 1, -1, -1):
        delta = rewards[i] + gamma * values[i + 1] * masks[i] - values[i]
        gae = delta + gamma * tau * masks[i] * gae
        steps.append(gae)
    steps.reverse()
    advantages = torch.stack(steps)
    returns = advantages + values[:-1]
    return advantages, returns
