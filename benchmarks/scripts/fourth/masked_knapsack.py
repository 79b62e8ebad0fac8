"""Operations-research style: action masks, a plain list of environments and one joint output layer."""

from collections import defaultdict

import gymnasium as gym
import numpy as np
import torch
from torch import nn

ITEMS, WORKERS, STEPS = 5, 6, 64
DISCOUNT, TRACE, CLIP = 0.96, 0.85, 0.3


class Knapsack(gym.Env):
    def __init__(self):
        self.observation_space = gym.spaces.Box(0, 1, (2 * ITEMS + 1,), np.float32)
        self.action_space = gym.spaces.Discrete(ITEMS + 1)

    def offer(self):
        self.weight, self.price = self.np_random.uniform(0.02, 0.3, (2, ITEMS))
        obs = np.concatenate([self.weight, self.price, [self.room]]).astype(np.float32)
        return obs, {"mask": np.append(self.weight <= self.room, True)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room = 1.0
        return self.offer()

    def step(self, action):
        reward = -0.01
        if action < ITEMS and self.weight[action] <= self.room:
            self.room -= self.weight[action]
            reward = 5 * float(self.price[action])
        obs, info = self.offer()
        return obs, reward, bool(self.room < 0.05), False, info


torch.manual_seed(5)
net = nn.Sequential(nn.Linear(2 * ITEMS + 1, 96), nn.Tanh(), nn.Linear(96, ITEMS + 2))
optimiser = torch.optim.AdamW(net.parameters(), lr=1e-3, weight_decay=0.0)


def heads(obs, mask):
    out = net(obs)
    return out[:, :-1].masked_fill(~mask, -1e9).log_softmax(-1), out[:, -1]


envs = [gym.wrappers.TimeLimit(Knapsack(), 12) for _ in range(WORKERS)]
current = [env.reset(seed=100 + i) for i, env in enumerate(envs)]
for iteration in range(500):
    store = defaultdict(list)
    with torch.no_grad():
        for _ in range(STEPS):
            obs = torch.tensor(np.stack([o for o, _ in current]))
            mask = torch.tensor(np.stack([info["mask"] for _, info in current]))
            logp, value = heads(obs, mask)
            action = torch.multinomial(logp.exp(), 1)
            results = [env.step(a.item()) for env, a in zip(envs, action, strict=True)]
            after, reward, term, trunc, infos = zip(*results, strict=True)
            term, trunc = torch.tensor(term), torch.tensor(trunc)
            ahead = net(torch.tensor(np.stack(after)))[:, -1].masked_fill(term, 0.0)
            row = {"obs": obs, "mask": mask, "action": action, "value": value, "end": term | trunc}
            row["logp"] = logp.gather(1, action).squeeze(1)
            row["delta"] = torch.tensor(reward) + DISCOUNT * ahead - value
            for key, item in row.items():
                store[key].append(item)
            current = [e.reset() if row["end"][i] else (after[i], infos[i]) for i, e in enumerate(envs)]
    gae = torch.zeros(WORKERS)
    for delta, end in zip(store["delta"][::-1], store["end"][::-1], strict=True):
        gae = delta + DISCOUNT * TRACE * gae.masked_fill(end, 0.0)
        store["adv"].insert(0, gae)
    data = {key: torch.cat(items) for key, items in store.items()}
    data["target"] = data["adv"] + data["value"]
    data["adv"] = (data["adv"] - data["adv"].mean()) / (data["adv"].std() + 1e-6)
    for _ in range(3):
        for rows in torch.randperm(WORKERS * STEPS).split(96):
            b = {key: column[rows] for key, column in data.items()}
            logp, value = heads(b["obs"], b["mask"])
            ratio = (logp.gather(1, b["action"]).squeeze(1) - b["logp"]).exp()
            gain = torch.minimum(ratio * b["adv"], ratio.clip(1 - CLIP, 1 + CLIP) * b["adv"]).mean()
            entropy = -(logp.exp() * logp).sum(-1).mean()
            objective = gain + 0.02 * entropy - 0.5 * (value - b["target"]).square().mean()
            (-objective).backward()
            nn.utils.clip_grad_norm_(net.parameters(), 0.5)
            optimiser.step()
            optimiser.zero_grad()
    print(iteration, f"entropy {entropy.item():.3f}")
