"""Coursework from the formulas: whole episodes, rewards-to-go, a hand-written Gaussian, full batches."""

import math

import gymnasium as gym
import numpy as np
import torch
from scipy.signal import lfilter
from torch import nn

DISCOUNT = 0.9
EPSILON = 0.3
EPISODES = 4

torch.manual_seed(11)
mean_net = nn.Sequential(nn.Linear(3, 32), nn.Tanh(), nn.Linear(32, 1))
log_sigma = nn.Parameter(torch.full((1,), -0.2))
baseline = nn.Sequential(nn.Linear(3, 64), nn.Tanh(), nn.Linear(64, 1))
policy_optimiser = torch.optim.Adam([*mean_net.parameters(), log_sigma], lr=3e-3)
baseline_optimiser = torch.optim.RMSprop(baseline.parameters(), lr=5e-3)


def log_density(s, a):
    z = (a - mean_net(s)) / log_sigma.exp()
    return (-0.5 * z**2 - log_sigma - 0.5 * math.log(2 * math.pi)).sum(-1)


@torch.no_grad()
def play(env):
    """Return one episode's states, actions, rewards-to-go and score."""
    states, actions, rewards = [], [], []
    s, _ = env.reset()
    terminated = truncated = False
    while not (terminated or truncated):
        states.append(torch.tensor(s))
        a = mean_net(states[-1]) + log_sigma.exp() * torch.randn(1)
        actions.append(a)
        s, r, terminated, truncated, _ = env.step(np.clip(a.numpy(), -2.0, 2.0))
        rewards.append(r)
    tail = 0.0 if terminated else baseline(torch.tensor(s)).item()
    to_go = lfilter([1], [1, -DISCOUNT], [*rewards, tail][::-1])[::-1][:-1]
    return torch.stack(states), torch.stack(actions), torch.tensor(to_go.copy()).float(), sum(rewards)


def improve(s, a, g):
    with torch.no_grad():
        before = log_density(s, a)
        advantage = g - baseline(s)[:, 0]
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-10)
    ceiling = torch.where(advantage > 0, (1 + EPSILON) * advantage, (1 - EPSILON) * advantage)
    for _ in range(10):
        ratio = torch.exp(log_density(s, a) - before)
        objective = torch.min(ratio * advantage, ceiling).mean()
        policy_optimiser.zero_grad()
        (-objective).backward()
        policy_optimiser.step()
    for _ in range(20):
        residual = baseline(s)[:, 0] - g
        baseline_optimiser.zero_grad()
        residual.pow(2).mean().backward()
        baseline_optimiser.step()


pendulum = gym.make("Pendulum-v1")
pendulum.reset(seed=11)
for k in range(400):
    *columns, scores = zip(*[play(pendulum) for _ in range(EPISODES)])
    improve(*map(torch.cat, columns))
    print(f"Iteration {k}: average score {np.mean(scores):.1f}")
