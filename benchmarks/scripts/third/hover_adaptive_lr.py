"""A legged-robot habit: a runner with a storage object, a clipped value loss and a KL-adaptive step size."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Normal, kl_divergence


class Hover(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float32)
    action_space = gym.spaces.Box(-1.0, 1.0, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-0.5, 0.5, 4)
        return self.x.astype(np.float32), {}

    def step(self, action):
        self.x[2:] = 0.95 * self.x[2:] + 0.2 * action
        self.x[:2] += 0.1 * self.x[2:]
        distance = float(np.linalg.norm(self.x[:2]))
        return self.x.astype(np.float32), 1.0 - 0.5 * distance, distance > 1.5, False, {}


def mlp(out):
    return nn.Sequential(nn.Linear(4, 48), nn.SiLU(), nn.Linear(48, 48), nn.SiLU(), nn.Linear(48, out))


class Runner:
    num_envs, num_steps, gamma, lam, clip_param, desired_kl = 16, 24, 0.99, 0.95, 0.2, 0.01

    def __init__(self):
        makers = [lambda: gym.wrappers.TimeLimit(Hover(), 40)] * self.num_envs
        self.env = gym.vector.SyncVectorEnv(makers, autoreset_mode=gym.vector.AutoresetMode.DISABLED)
        self.actor, self.critic, self.log_std = mlp(2), mlp(1), nn.Parameter(torch.zeros(2))
        self.params = [self.log_std, *self.actor.parameters(), *self.critic.parameters()]
        self.optimizer = torch.optim.Adam(self.params, lr=1e-3)
        self.obs = torch.tensor(self.env.reset(seed=list(range(self.num_envs)))[0])

    @torch.no_grad()
    def collect(self):
        widths = {"obs": 4, "act": 2, "mu": 2, "sigma": 2, "logp": 1, "val": 1, "rew": 1, "done": 1, "ret": 1}
        st = SimpleNamespace(**{k: torch.zeros(self.num_steps, self.num_envs, w) for k, w in widths.items()})
        for t in range(self.num_steps):
            pi = Normal(self.actor(self.obs), self.log_std.exp())
            st.obs[t], st.mu[t], st.sigma[t], st.val[t] = self.obs, pi.loc, pi.scale, self.critic(self.obs)
            st.act[t] = pi.sample()
            st.logp[t] = pi.log_prob(st.act[t]).sum(-1, keepdim=True)
            obs, rew, fell, time_out, _ = self.env.step(st.act[t].clamp(-1, 1).numpy())
            bootstrap = self.critic(torch.tensor(obs))[:, 0] * torch.tensor(time_out & ~fell)
            st.rew[t, :, 0] = torch.tensor(rew) + self.gamma * bootstrap
            done = fell | time_out
            st.done[t, :, 0] = torch.tensor(done)
            if done.any():
                obs, _ = self.env.reset(options={"reset_mask": done})
            self.obs = torch.tensor(obs)
        advantage, next_val = 0.0, self.critic(self.obs)
        for t in reversed(range(self.num_steps)):
            alive = 1.0 - st.done[t]
            delta = st.rew[t] + alive * self.gamma * next_val - st.val[t]
            advantage = delta + alive * self.gamma * self.lam * advantage
            st.ret[t], next_val = advantage + st.val[t], st.val[t]
        st.adv = st.ret - st.val
        st.adv = (st.adv - st.adv.mean()) / (st.adv.std() + 1e-8)
        return {k: v.flatten(0, 1) for k, v in vars(st).items()}

    def update(self, data):
        group, eps = self.optimizer.param_groups[0], self.clip_param
        for _ in range(5):
            for ids in torch.randperm(self.num_envs * self.num_steps).split(96):
                b = SimpleNamespace(**{k: v[ids] for k, v in data.items()})
                pi, value = Normal(self.actor(b.obs), self.log_std.exp()), self.critic(b.obs)
                kl = kl_divergence(Normal(b.mu, b.sigma), pi).sum(-1).mean().item()
                if kl > 2 * self.desired_kl:
                    group["lr"] = max(1e-5, group["lr"] / 1.5)
                elif 1e-8 < kl < self.desired_kl / 2:
                    group["lr"] = min(3e-3, group["lr"] * 1.5)
                ratio = torch.exp(pi.log_prob(b.act).sum(-1, keepdim=True) - b.logp)
                surrogate = torch.max(-b.adv * ratio, -b.adv * ratio.clamp(1 - eps, 1 + eps)).mean()
                value_clipped = b.val + (value - b.val).clamp(-eps, eps)
                value_loss = torch.max((value - b.ret) ** 2, (value_clipped - b.ret) ** 2).mean()
                loss = surrogate + value_loss - 0.005 * pi.entropy().sum(-1).mean()
                self.optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(self.params, 1.0)
                self.optimizer.step()
        return group["lr"]


if __name__ == "__main__":
    torch.manual_seed(1)
    runner = Runner()
    for it in range(1000):
        print(f"Learning iteration {it}/1000, lr {runner.update(runner.collect()):.2e}")
