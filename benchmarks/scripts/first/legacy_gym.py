"""A 2019 lab script: the old Gym API, a NumPy buffer closed path by path, early stopping on the KL."""

import gym
import numpy as np
import torch
from torch import nn


class Buffer:
    def __init__(self, size, obs_dim, gamma, lam):
        self.obs = np.zeros((size, obs_dim), np.float32)
        self.act, self.rew, self.val, self.logp, self.adv, self.ret = np.zeros((6, size), np.float32)
        self.gamma, self.lam = gamma, lam
        self.begin = self.end = 0

    def add(self, obs, act, rew, val, logp):
        i = self.end
        self.obs[i], self.act[i], self.rew[i], self.val[i], self.logp[i] = obs, act, rew, val, logp
        self.end += 1

    def close_path(self, bootstrap):
        next_val, to_go, gae = bootstrap, bootstrap, 0.0
        for i in reversed(range(self.begin, self.end)):
            gae = self.rew[i] + self.gamma * next_val - self.val[i] + self.gamma * self.lam * gae
            to_go = self.rew[i] + self.gamma * to_go
            self.adv[i], self.ret[i], next_val = gae, to_go, self.val[i]
        self.begin = self.end

    def take(self):
        self.begin = self.end = 0
        adv = (self.adv - self.adv.mean()) / (self.adv.std() + 1e-8)
        return [torch.tensor(x) for x in (self.obs, self.act, self.logp, adv, self.ret)]


def run(env_name="Acrobot-v1", seed=0, steps=1000, epochs=200, gamma=0.99, lam=0.97, clip_ratio=0.2):
    torch.manual_seed(seed)
    env = gym.make(env_name)
    env.seed(seed)
    obs_dim = env.observation_space.shape[0]
    pi_net = nn.Sequential(nn.Linear(obs_dim, 64), nn.Tanh(), nn.Linear(64, env.action_space.n))
    v_net = nn.Sequential(nn.Linear(obs_dim, 64), nn.Tanh(), nn.Linear(64, 1))
    pi_opt = torch.optim.Adam(pi_net.parameters(), lr=1e-3)
    v_opt = torch.optim.Adam(v_net.parameters(), lr=3e-3)
    buf = Buffer(steps, obs_dim, gamma, lam)

    def policy(x):
        return torch.distributions.Categorical(logits=pi_net(torch.as_tensor(x, dtype=torch.float32)))

    def value(x):
        return v_net(torch.as_tensor(x, dtype=torch.float32)).squeeze(-1)

    o = env.reset()
    for epoch in range(epochs):
        with torch.no_grad():
            for _ in range(steps):
                pi = policy(o)
                a = pi.sample()
                o2, r, done, info = env.step(a.item())
                buf.add(o, a.item(), r, value(o).item(), pi.log_prob(a).item())
                o = o2
                if done:
                    timed_out = info.get("TimeLimit.truncated", False)
                    buf.close_path(value(o).item() if timed_out else 0.0)
                    o = env.reset()
            buf.close_path(value(o).item())

        obs, act, logp_old, adv, ret = buf.take()
        for _ in range(15):
            log_ratio = policy(obs).log_prob(act.long()) - logp_old
            ratio = log_ratio.exp()
            kl = (ratio - 1 - log_ratio).mean().item()
            if kl > 0.02:
                break
            loss_pi = -torch.min(ratio * adv, ratio.clamp(1 - clip_ratio, 1 + clip_ratio) * adv).mean()
            pi_opt.zero_grad()
            loss_pi.backward()
            pi_opt.step()
        for _ in range(15):
            loss_v = ((value(obs) - ret) ** 2).mean()
            v_opt.zero_grad()
            loss_v.backward()
            v_opt.step()
        print(f"Epoch {epoch:4d} | KL {kl:.4f} | LossV {loss_v.item():.2f}")


if __name__ == "__main__":
    run()
