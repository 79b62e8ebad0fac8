"""A combinatorial experiment: masks from a method, transition objects, advantages refreshed every epoch."""

import random
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import torch
from torch import nn

GAMMA, LAMBDA, CLIP, ITEMS = 0.96, 0.8, 0.3, 8


class Knapsack(gym.Env):
    def __init__(self):
        items, room = gym.spaces.Box(0, 1, (2, ITEMS)), gym.spaces.Box(0, 2, (1,))
        self.observation_space = gym.spaces.Dict(items=items, room=room)
        self.action_space = gym.spaces.Discrete(ITEMS)

    def action_masks(self):
        return (self.items[0] > 0) & (self.items[0] <= self.room)

    def observe(self):
        return {"items": self.items.copy(), "room": np.array([self.room], np.float32)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.items, self.room = self.np_random.uniform(0.1, 0.9, (2, ITEMS)).astype(np.float32), 2.0
        return self.observe(), {}

    def step(self, action):
        weight, price = self.items[:, action].tolist()
        self.room -= weight
        self.items[:, action] = 0
        return self.observe(), price, not self.action_masks().any(), False, {}


@dataclass
class Pick:
    state: torch.Tensor
    legal: torch.Tensor
    item: int
    prob: float
    price: float
    successor: torch.Tensor
    full: bool


def encode(obs):
    return torch.from_numpy(np.concatenate([obs["items"].ravel(), obs["room"]]))


def policy(states, legal):
    return scorer(states).masked_fill(~legal, -1e9).softmax(-1)


@torch.no_grad()
def estimate(picks):
    here = judge(torch.stack([p.state for p in picks]))[:, 0]
    there = judge(torch.stack([p.successor for p in picks]))[:, 0]
    returns, tail = torch.zeros(len(picks)), there[-1]
    for i, p in reversed(list(enumerate(picks))):
        future = (1 - LAMBDA) * there[i] + LAMBDA * tail
        tail = returns[i] = p.price + (0.0 if p.full else GAMMA * future)
    return returns, returns - here


random.seed(8)
torch.manual_seed(8)
scorer = nn.Sequential(nn.Linear(2 * ITEMS + 1, 128), nn.ReLU(), nn.Linear(128, ITEMS))
judge = nn.Sequential(nn.Linear(2 * ITEMS + 1, 128), nn.ReLU(), nn.Linear(128, 1))
adam = torch.optim.Adam([*scorer.parameters(), *judge.parameters()], lr=1e-3)
env = Knapsack()
obs, _ = env.reset(seed=8)
for generation in range(1000):
    picks = []
    while len(picks) < 250:
        state, legal = encode(obs), torch.from_numpy(env.action_masks())
        with torch.no_grad():
            probs = policy(state, legal)
        item = torch.multinomial(probs, 1).item()
        obs, price, full, _, _ = env.step(item)  # the task has no time limit
        picks.append(Pick(state, legal, item, probs[item].item(), price, encode(obs), full))
        if full:
            obs, _ = env.reset()
    for _epoch in range(4):
        returns, advantages = estimate(picks)
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-6)
        order = random.sample(range(len(picks)), len(picks))
        for k in range(0, len(order), 64):
            ids = order[k : k + 64]
            batch = [picks[i] for i in ids]
            states = torch.stack([p.state for p in batch])
            probs = policy(states, torch.stack([p.legal for p in batch]))
            chosen = probs[range(len(batch)), [p.item for p in batch]]
            ratio = chosen / torch.tensor([p.prob for p in batch])
            a = advantages[ids]
            objective = torch.min(ratio * a, a + CLIP * a.abs()).mean()
            entropy = -(probs * probs.clamp_min(1e-12).log()).sum(-1).mean()
            error = nn.functional.mse_loss(judge(states)[:, 0], returns[ids])
            adam.zero_grad()
            (error - objective - 0.01 * entropy).backward()
            adam.step()
    print(generation, sum(p.price for p in picks) / sum(p.full for p in picks))
