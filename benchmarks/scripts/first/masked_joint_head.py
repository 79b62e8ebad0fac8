"""An operations-research script: masks in a Dict observation, one output layer, torch.where for the clip."""

from collections import namedtuple

import gymnasium as gym
import numpy as np
import torch
from torch import nn

BINS = 5
HP = {"gamma": 0.96, "lambda": 0.8, "clip": 0.15, "steps": 384, "epochs": 4, "batch": 96}
Step = namedtuple("Step", "load mask action logp value reward after stop")


class Packing(gym.Env):
    """Put each arriving job on a machine with room. The episode ends when none has room."""

    def __init__(self):
        load = gym.spaces.Box(0.0, 1.0, (BINS + 1,), np.float32)
        self.observation_space = gym.spaces.Dict(load=load, mask=gym.spaces.Box(0, 1, (BINS,), np.int8))
        self.action_space = gym.spaces.Discrete(BINS)

    def arrive(self):
        self.job = self.np_random.uniform(0.1, 0.5)
        mask = (self.used + self.job <= 1).astype(np.int8)
        return {"load": np.append(self.used, self.job).astype(np.float32), "mask": mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.used = self.np_random.uniform(0, 0.4, BINS)
        return self.arrive(), {}

    def step(self, action):
        placed = self.job if self.used[action] + self.job <= 1 else 0.0
        self.used[action] += placed
        self.used *= 0.95
        obs = self.arrive()
        return obs, placed, not obs["mask"].any(), False, {}


def evaluate(load, mask):
    out = model(load)
    logits = out[..., :BINS].masked_fill(mask == 0, -1e9)
    return logits.log_softmax(-1), out[..., BINS]


def tensors(obs):
    return torch.tensor(obs["load"]), torch.tensor(obs["mask"])


torch.manual_seed(5)
env = gym.wrappers.TimeLimit(Packing(), max_episode_steps=25)
model = nn.Sequential(nn.Linear(BINS + 1, 64), nn.Tanh(), nn.Linear(64, BINS + 1))
adam = torch.optim.Adam(model.parameters(), lr=1e-3)
obs, _ = env.reset(seed=5)

for generation in range(500):
    path = []
    with torch.no_grad():
        while len(path) < HP["steps"]:
            load, mask = tensors(obs)
            table, value = evaluate(load, mask)
            action = torch.multinomial(table.exp(), 1)[0]
            obs, reward, full, late, _ = env.step(int(action))
            after = 0.0 if full else float(evaluate(*tensors(obs))[1])
            path.append(Step(load, mask, action, table[action], float(value), reward, after, full or late))
            if full or late:
                obs, _ = env.reset()

    # Lambda-returns, from the last step to the first.
    returns = []
    for step in reversed(path):
        ahead = step.after if step.stop or not returns else returns[-1]
        returns.append(step.reward + HP["gamma"] * ((1 - HP["lambda"]) * step.after + HP["lambda"] * ahead))
    target = torch.tensor(returns[::-1], dtype=torch.float32)
    edge = target - torch.tensor([step.value for step in path])
    edge = (edge - edge.mean()) / (edge.std() + 1e-8)
    loads, masks, actions, logps = (torch.stack(column) for column in list(zip(*path))[:4])

    for _ in range(HP["epochs"]):
        for rows in torch.randperm(len(path)).split(HP["batch"]):
            table, value = evaluate(loads[rows], masks[rows])
            ratio = (table.gather(1, actions[rows, None])[:, 0] - logps[rows]).exp()
            capped = torch.where(edge[rows] > 0, ratio > 1 + HP["clip"], ratio < 1 - HP["clip"])
            weight = torch.where(capped, ratio.detach().clamp(1 - HP["clip"], 1 + HP["clip"]), ratio)
            entropy = -(table.exp() * table).sum(-1).mean()
            fit = (value - target[rows]).pow(2).mean()
            adam.zero_grad()
            (0.5 * fit - (weight * edge[rows]).mean() - 0.01 * entropy).backward()
            adam.step()
    print(generation, sum(step.reward for step in path) / len(path))
