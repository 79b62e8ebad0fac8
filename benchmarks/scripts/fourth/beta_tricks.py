"""Bag-of-tricks style: a Beta policy, normalising wrappers, two optimisers and linear rate decay."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.utils.data import BatchSampler, SubsetRandomSampler

CFG = {"gamma": 0.9, "lam": 0.95, "epsilon": 0.2, "batch": 512, "mini": 64, "epochs": 5, "updates": 400}


class Actor(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(3, 64), nn.Tanh(), nn.Linear(64, 2), nn.Softplus())

    def forward(self, s):
        alpha, beta = (self.net(s) + 1.0).chunk(2, dim=-1)
        return torch.distributions.Beta(alpha, beta)


class Learner:
    def __init__(self):
        self.actor = Actor()
        self.critic = nn.Sequential(nn.Linear(3, 64), nn.Tanh(), nn.Linear(64, 1))
        self.opt_a = torch.optim.Adam(self.actor.parameters(), lr=1e-3, eps=1e-5)
        self.opt_c = torch.optim.Adam(self.critic.parameters(), lr=1e-3, eps=1e-5)
        self.schedules = [
            torch.optim.lr_scheduler.LinearLR(o, 1.0, 0.0, CFG["updates"]) for o in (self.opt_a, self.opt_c)
        ]

    @torch.no_grad()
    def choose(self, s):
        dist = self.actor(torch.tensor(s, dtype=torch.float32))
        a = dist.sample()
        return a.numpy(), dist.log_prob(a).numpy()

    def update(self, rows):
        s, a, logp, r, s_, dw, done = (
            torch.tensor(np.array(c), dtype=torch.float32) for c in zip(*rows, strict=True)
        )
        with torch.no_grad():
            vs, vs_ = self.critic(s), self.critic(s_)
            deltas = r + CFG["gamma"] * (1 - dw) * vs_ - vs
            adv, gae = torch.zeros_like(deltas), 0.0
            for t in reversed(range(len(rows))):
                gae = deltas[t] + CFG["gamma"] * CFG["lam"] * gae * (1 - done[t])
                adv[t] = gae
            v_target = adv + vs
            adv = (adv - adv.mean()) / (adv.std() + 1e-5)
        for _ in range(CFG["epochs"]):
            for index in BatchSampler(SubsetRandomSampler(range(len(rows))), CFG["mini"], False):
                dist = self.actor(s[index])
                ratios = (dist.log_prob(a[index]) - logp[index]).sum(1, keepdim=True).exp()
                limited = ratios.clamp(1 - CFG["epsilon"], 1 + CFG["epsilon"])
                actor_loss = -torch.min(ratios * adv[index], limited * adv[index]) - 0.01 * dist.entropy()
                self.opt_a.zero_grad()
                actor_loss.mean().backward()
                nn.utils.clip_grad_norm_(self.actor.parameters(), 0.5)
                self.opt_a.step()
                critic_loss = nn.functional.mse_loss(self.critic(s[index]), v_target[index])
                self.opt_c.zero_grad()
                critic_loss.backward()
                nn.utils.clip_grad_norm_(self.critic.parameters(), 0.5)
                self.opt_c.step()
        for schedule in self.schedules:
            schedule.step()
        return critic_loss.item()


if __name__ == "__main__":
    torch.manual_seed(10)
    env = gym.wrappers.NormalizeObservation(gym.make("Pendulum-v1"))
    env = gym.wrappers.NormalizeReward(env, gamma=CFG["gamma"])
    learner = Learner()
    s, _ = env.reset(seed=10)
    for n in range(CFG["updates"]):
        rows = []
        while len(rows) < CFG["batch"]:
            a, logp = learner.choose(s)
            s_, r, dw, timeout, _ = env.step(4 * a - 2)
            rows.append((s, a, logp, [r], s_, [dw], [dw or timeout]))
            s = env.reset()[0] if dw or timeout else s_
        print(n, "critic loss", learner.update(rows))
