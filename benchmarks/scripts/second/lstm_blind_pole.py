"""A partial-observability study: an LSTM cell, resets by mask, whole-rollout replay, stopping on the KL."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

B, T, H = 8, 48, 32
hp = {"gamma": 0.99, "lambda": 0.9, "clip": 0.1, "max_kl": 0.02}


def blind_pole():
    env = gym.make("CartPole-v1", max_episode_steps=40)
    space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    return gym.wrappers.TransformObservation(env, lambda o: o[::2] * np.float32([1, 10]), space)


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.pi, self.v = nn.LSTMCell(2, H), nn.Linear(H, 2), nn.Linear(H, 1)

    def forward(self, x, memory, first):
        h, c = self.cell(x, tuple(m * (1 - first[:, None]) for m in memory))
        return self.pi(h), self.v(h).squeeze(1), (h, c)

    def unroll(self, xs, memory, firsts):
        outputs = []
        for x, first in zip(xs, firsts):
            logits, value, memory = self(x, memory, first)
            outputs.append((logits, value))
        logits, values = map(torch.stack, zip(*outputs))
        return Categorical(logits=logits), values


def f32(x):
    return torch.tensor(x, dtype=torch.float32)


def train():
    torch.manual_seed(21)
    envs = gym.vector.SyncVectorEnv([blind_pole] * B, autoreset_mode=gym.vector.AutoresetMode.DISABLED)
    agent = Agent()
    opt = torch.optim.Adam(agent.parameters(), 2e-3)
    x, first = f32(envs.reset(seed=list(range(100, 100 + B)))[0]), torch.ones(B)
    memory = (torch.zeros(B, H), torch.zeros(B, H))
    for step in range(1500):
        start, tape = memory, []
        with torch.no_grad():
            for _ in range(T):
                logits, v, memory = agent(x, memory, first)
                pi = Categorical(logits=logits)
                a = pi.sample()
                o, r, fell, expired, _ = envs.step(a.numpy())
                v_next = agent(f32(o), memory, torch.zeros(B))[1] * f32(~fell)
                ended = fell | expired
                tape.append((x, first, a, pi.log_prob(a), v, f32(r) + hp["gamma"] * v_next, f32(ended)))
                if ended.any():
                    o, _ = envs.reset(options={"reset_mask": ended})
                x, first = f32(o), f32(ended)
        xs, firsts, acts, logps, vs, backups, ends = map(torch.stack, zip(*tape))
        adv, g = torch.empty(T, B), torch.zeros(B)
        for t in reversed(range(T)):
            adv[t] = g = backups[t] - vs[t] + hp["gamma"] * hp["lambda"] * (1 - ends[t]) * g
        ret = vs + adv
        adv = (adv - adv.mean()) / (adv.std() + 1e-8)
        for _ in range(6):
            pi, values = agent.unroll(xs, start, firsts)
            log_ratio = pi.log_prob(acts) - logps
            ratio = log_ratio.exp()
            kl = (ratio - 1 - log_ratio).mean().item()
            if kl > hp["max_kl"]:
                break
            clipped = ratio.clamp(1 - hp["clip"], 1 + hp["clip"])
            loss = -torch.min(ratio * adv, clipped * adv).mean()
            loss = loss + 0.1 * (values - ret).square().mean()
            loss = loss - 0.005 * pi.entropy().mean()
            opt.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
            opt.step()
        print(f"[{step:4d}] episodes {ends.sum():.0f} kl {kl:.5f}")


if __name__ == "__main__":
    train()
