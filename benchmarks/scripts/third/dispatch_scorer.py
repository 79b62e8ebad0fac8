"""A scheduling prototype: one scorer shared by all servers, with the mask read off the observation."""

import random

import gymnasium as gym
import numpy as np
import torch
from torch import nn

GAMMA, LAM, CLIP, SERVERS = 0.96, 0.85, 0.15, 4


class Dispatch(gym.Env):
    """Send each job to a server whose load is below one; the episode fails when none is left."""

    observation_space = gym.spaces.Box(0.0, 2.0, (SERVERS,), np.float32)
    action_space = gym.spaces.Discrete(SERVERS)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.load = self.np_random.uniform(0, 0.9, SERVERS)
        return self.load.astype(np.float32), {}

    def step(self, action):
        reward = 1.0 - self.load[action]
        self.load[action] += self.np_random.uniform(0.1, 0.5)
        self.load = np.clip(self.load - np.array([0.02, 0.04, 0.06, 0.1]), 0, 2)
        obs = self.load.astype(np.float32)
        return obs, float(reward), bool((obs >= 1).all()), False, {}


class Scheduler(nn.Module):
    def __init__(self):
        super().__init__()
        self.ident = nn.Parameter(torch.randn(SERVERS, 32) * 0.1)
        self.embed = nn.Linear(1, 32)
        self.score = nn.Linear(32, 1)
        self.critic = nn.Sequential(nn.Linear(SERVERS, 32), nn.GELU(), nn.Linear(32, 1))

    def forward(self, load, masked=True):
        logits = self.score(torch.tanh(self.embed(load.unsqueeze(-1)) + self.ident)).squeeze(-1)
        if masked:
            logits = logits.masked_fill(load >= 1, -1e9)
        return torch.distributions.Categorical(logits=logits), self.critic(load).squeeze(-1)


random.seed(5)
torch.manual_seed(5)
env = gym.wrappers.TimeLimit(Dispatch(), 40)
net = Scheduler()
optim = torch.optim.Adamax(net.parameters(), lr=2e-3)
state = torch.tensor(env.reset(seed=5)[0])

for update in range(600):
    log = []
    with torch.no_grad():
        while len(log) < 320:
            dist, value = net(state)
            job = dist.sample()
            obs, reward, failed, timeout, _ = env.step(job.item())
            ahead = 0.0 if failed else net(torch.tensor(obs))[1]
            row = {"s": state, "a": job, "lp": dist.log_prob(job), "v": value, "end": failed or timeout}
            row["td"] = reward + GAMMA * ahead - value
            log.append(row)
            state = torch.tensor(env.reset()[0] if row["end"] else obs)
    gae = 0.0
    for row in reversed(log):
        gae = row["td"] if row["end"] else row["td"] + GAMMA * LAM * gae
        row["adv"], row["ret"] = gae, gae + row["v"]

    for _ in range(4):
        random.shuffle(log)
        for start in range(0, len(log), 80):
            chunk = log[start : start + 80]
            s, a, lp, adv, ret = (torch.stack([r[k] for r in chunk]) for k in ("s", "a", "lp", "adv", "ret"))
            adv = (adv - adv.mean()) / (adv.std() + 1e-6)
            dist, value = net(s)
            ratio = (dist.log_prob(a) - lp).exp()
            gain = torch.stack([ratio * adv, ratio.clamp(1 - CLIP, 1 + CLIP) * adv]).amin(0)
            objective = gain.mean() + 0.02 * dist.entropy().mean() - 0.5 * ((value - ret) ** 2).mean()
            optim.zero_grad()
            (-objective).backward()
            nn.utils.clip_grad_norm_(net.parameters(), 0.8)
            optim.step()
    print(f"update {update}: objective {objective.item():.3f}")
