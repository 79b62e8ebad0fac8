"""Notebook style: whole episodes, a hand-written 2-D Gaussian, a discount matrix and an annealed clip."""

import math

import gymnasium as gym
import numpy as np
import torch
from torch import nn

GAMMA, LAM, CLIP_START, ITERATIONS = 0.93, 0.9, 0.22, 600


class Reach(gym.Env):
    def __init__(self):
        self.observation_space = gym.spaces.Box(-2, 2, (2,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pos = self.np_random.uniform(-1, 1, 2)
        return self.pos.astype(np.float32), {}

    def step(self, action):
        self.pos = np.clip(self.pos + 0.2 * action, -2, 2)
        distance = float(np.linalg.norm(self.pos))
        return self.pos.astype(np.float32), 1.0 if distance < 0.2 else -distance, distance < 0.2, False, {}


torch.manual_seed(4)
env = gym.wrappers.TimeLimit(Reach(), 40)
env.reset(seed=4)
policy = nn.Sequential(nn.Linear(2, 48), nn.Tanh(), nn.Linear(48, 4))
baseline = nn.Sequential(nn.Linear(2, 48), nn.Tanh(), nn.Linear(48, 1), nn.Flatten(0))
policy_opt = torch.optim.Adam(policy.parameters(), lr=1e-3)
baseline_opt = torch.optim.Adam(baseline.parameters(), lr=3e-3)


def log_density(u, mean, log_std):
    return (-0.5 * ((u - mean) / log_std.exp()) ** 2 - log_std - 0.5 * math.log(2 * math.pi)).sum(-1)


@torch.no_grad()
def play():
    states, actions, logps, rewards = [torch.tensor(env.reset()[0])], [], [], []
    terminated = truncated = False
    while not (terminated or truncated):
        mean, log_std = policy(states[-1]).chunk(2, -1)
        u = mean + log_std.exp() * torch.randn(2)
        state, reward, terminated, truncated, _ = env.step(u.clamp(-1, 1).numpy())
        states.append(torch.tensor(state))
        actions.append(u)
        logps.append(log_density(u, mean, log_std))
        rewards.append(reward)
    states = torch.stack(states)
    v = baseline(states)
    if terminated:
        v[-1] = 0.0
    td = torch.tensor(rewards) + GAMMA * v[1:] - v[:-1]
    k = torch.arange(len(td))
    adv = torch.triu((GAMMA * LAM) ** (k[None, :] - k[:, None])) @ td
    return states[:-1], torch.stack(actions), torch.stack(logps), adv, adv + v[:-1]


for i in range(ITERATIONS):
    clip = CLIP_START * (1 - 0.5 * i / ITERATIONS)
    episodes = [play() for _ in range(12)]
    x, u, old, adv, ret = (torch.cat(part) for part in zip(*episodes, strict=True))
    adv = (adv - adv.mean()) / (adv.std() + 1e-8)
    for _ in range(5):
        for j in torch.randperm(len(x)).tensor_split(3):
            mean, log_std = policy(x[j]).chunk(2, -1)
            r = (log_density(u[j], mean, log_std) - old[j]).exp()
            pessimistic = torch.where(adv[j] >= 0, r.clamp(max=1 + clip), r.clamp(min=1 - clip))
            loss = -(pessimistic * adv[j]).mean() - 0.003 * log_std.sum(-1).mean()
            policy_opt.zero_grad()
            loss.backward()
            policy_opt.step()
    for _ in range(5):
        for j in torch.randperm(len(x)).tensor_split(3):
            baseline_opt.zero_grad()
            (baseline(x[j]) - ret[j]).pow(2).mean().backward()
            baseline_opt.step()
    print(f"{i}: mean episode length {len(x) / len(episodes):.1f}")
