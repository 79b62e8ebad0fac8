"""Course style: a buffer closed path by path, full-batch updates, two optimisers and a KL stop."""

import gymnasium as gym
import numpy as np
import torch
from scipy.signal import lfilter
from torch import nn


def discounted(x, factor):
    return lfilter([1], [1, -factor], x[::-1])[::-1]


def mlp(n_in, n_out):
    return nn.Sequential(nn.Linear(n_in, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, n_out))


class Buffer:
    def __init__(self, size, gamma, lam):
        self.obs, self.act = np.zeros((size, 3), np.float32), np.zeros((size, 1), np.float32)
        self.rew, self.val, self.logp, self.adv, self.ret = np.zeros((5, size), np.float32)
        self.gamma, self.lam, self.ptr, self.start = gamma, lam, 0, 0

    def store(self, *row):
        for column, item in zip((self.obs, self.act, self.rew, self.val, self.logp), row, strict=True):
            column[self.ptr] = item
        self.ptr += 1

    def close_path(self, tail):
        span = slice(self.start, self.ptr)
        rews, vals = np.append(self.rew[span], tail), np.append(self.val[span], tail)
        deltas = rews[:-1] + self.gamma * vals[1:] - vals[:-1]
        self.adv[span] = discounted(deltas, self.gamma * self.lam)
        self.ret[span] = discounted(rews, self.gamma)[:-1]
        self.start = self.ptr

    def get(self):
        self.ptr = self.start = 0
        adv = (self.adv - self.adv.mean()) / (self.adv.std() + 1e-8)
        return [torch.tensor(x) for x in (self.obs, self.act, self.logp, adv, self.ret)]


def ppo(steps=900, epochs=300, gamma=0.95, lam=0.97, clip=0.2, target_kl=0.015):
    torch.manual_seed(0)
    env = gym.make("Pendulum-v1")
    mu, vf, log_std = mlp(3, 1), mlp(3, 1), nn.Parameter(torch.full((1,), -0.2))
    pi_opt = torch.optim.Adam([*mu.parameters(), log_std], lr=1e-3)
    vf_opt = torch.optim.Adam(vf.parameters(), lr=2e-3)
    buf = Buffer(steps, gamma, lam)

    def policy(x):
        return torch.distributions.Normal(mu(x), log_std.exp())

    @torch.no_grad()
    def value(x):
        return vf(torch.as_tensor(x)).item()

    o, _ = env.reset(seed=0)
    for epoch in range(epochs):
        for t in range(steps):
            with torch.no_grad():
                pi = policy(torch.as_tensor(o))
                a = pi.sample()
                logp_a = pi.log_prob(a).sum().item()
            o2, r, terminated, truncated, _ = env.step(np.clip(a.numpy(), -2, 2))
            buf.store(o, a.numpy(), r, value(o), logp_a)
            o = o2
            if terminated or truncated or t == steps - 1:
                buf.close_path(0.0 if terminated else value(o))
            if terminated or truncated:
                o, _ = env.reset()

        obs, act, logp_old, adv, ret = buf.get()
        for _ in range(20):
            logp = policy(obs).log_prob(act).sum(-1)
            if (logp_old - logp).mean().item() > 1.5 * target_kl:
                break
            bound = torch.where(adv > 0, (1 + clip) * adv, (1 - clip) * adv)
            loss_pi = -torch.min(torch.exp(logp - logp_old) * adv, bound).mean()
            pi_opt.zero_grad()
            loss_pi.backward()
            pi_opt.step()
        for _ in range(20):
            loss_v = ((vf(obs).squeeze(-1) - ret) ** 2).mean()
            vf_opt.zero_grad()
            loss_v.backward()
            vf_opt.step()
        print(f"epoch {epoch} reward per step {buf.rew.mean():.2f}")


if __name__ == "__main__":
    ppo()
