"""A robotics script: its own task, autoreset disabled, a Beta policy and hand-written normalisation."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn

GAMMA, LAMBDA, CLIP = 0.97, 0.9, 0.25
WORKERS, LENGTH = 8, 64


class Dock(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float32)
    action_space = gym.spaces.Box(-1.0, 1.0, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pos, self.vel = self.np_random.uniform(-1, 1, 2), np.zeros(2)
        return np.r_[self.pos, self.vel].astype(np.float32), {}

    def step(self, action):
        self.vel = 0.8 * self.vel + 0.05 * action
        self.pos = self.pos + self.vel
        distance = float(np.linalg.norm(self.pos))
        return np.r_[self.pos, self.vel].astype(np.float32), -distance, distance < 0.15, False, {}


class Moments:
    def __init__(self, shape=()):
        self.n, self.mean, self.var = 1e-4, np.zeros(shape), np.ones(shape)

    def push(self, x):
        share, gap = len(x) / (self.n + len(x)), x.mean(0) - self.mean
        self.var = (1 - share) * self.var + share * x.var(0) + share * (1 - share) * gap**2
        self.mean, self.n = self.mean + share * gap, self.n + len(x)

    def whiten(self, x):
        return torch.tensor(np.clip((x - self.mean) / np.sqrt(self.var + 1e-8), -10, 10)).float()


def beta(net, x):
    alpha, rest = (nn.functional.softplus(net(x)) + 1).chunk(2, -1)
    return torch.distributions.Beta(alpha, rest)


def main():
    torch.manual_seed(3)
    envs = gym.vector.SyncVectorEnv(
        [lambda: gym.wrappers.TimeLimit(Dock(), 40) for _ in range(WORKERS)],
        autoreset_mode=gym.vector.AutoresetMode.DISABLED,
    )
    pi = nn.Sequential(nn.Linear(4, 64), nn.ELU(), nn.Linear(64, 4))
    vf = nn.Sequential(nn.Linear(4, 64), nn.ELU(), nn.Linear(64, 1), nn.Flatten(-2))
    params = [*pi.parameters(), *vf.parameters()]
    opt = torch.optim.Adam(params, 1e-3)
    obs_stats, ret_stats, discounted = Moments(4), Moments(), np.zeros(WORKERS)
    raw, _ = envs.reset(seed=3)

    for epoch in range(300):
        steps = []
        with torch.no_grad():
            for _ in range(LENGTH):
                obs_stats.push(raw)
                x = obs_stats.whiten(raw)
                dist = beta(pi, x)
                u = dist.sample()
                raw, r, dead, timeout, _ = envs.step(2 * u.numpy() - 1)
                over = dead | timeout
                discounted = GAMMA * discounted + r
                ret_stats.push(discounted)
                discounted[over] = 0
                scaled = torch.tensor(r / np.sqrt(ret_stats.var + 1e-8)).float()
                backup = scaled + GAMMA * vf(obs_stats.whiten(raw)) * torch.tensor(~dead)
                steps.append((x, u, dist.log_prob(u).sum(-1), vf(x), backup, torch.tensor(~over)))
                if over.any():
                    raw, _ = envs.reset(options={"reset_mask": over})
        xs, us, logps, vs, backups, going = (torch.stack(column) for column in zip(*steps))
        adv = backups - vs
        for t in range(LENGTH - 2, -1, -1):
            adv[t] += GAMMA * LAMBDA * going[t] * adv[t + 1]
        ret = adv + vs
        adv = (adv - adv.mean()) / (adv.std() + 1e-8)

        dataset = torch.utils.data.TensorDataset(*(z.flatten(0, 1) for z in (xs, us, logps, adv, ret)))
        loader = torch.utils.data.DataLoader(dataset, batch_size=128, shuffle=True)
        for _ in range(4):
            for x, u, logp, a, target in loader:
                dist = beta(pi, x)
                ratio = (dist.log_prob(u).sum(-1) - logp).exp()
                loss = -torch.min(ratio * a, ratio.clamp(1 - CLIP, 1 + CLIP) * a).mean()
                loss += 0.5 * (vf(x) - target).square().mean()
                loss -= 0.005 * dist.entropy().sum(-1).mean()
                opt.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(params, 0.7)
                opt.step()
        print(f"epoch {epoch}: mean return estimate {ret.mean():.2f}")


if __name__ == "__main__":
    main()
