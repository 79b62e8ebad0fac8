"""A trainer class with a config: same-step vectors, a shared trunk, time limits folded into the reward."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import torch
from torch import nn


@dataclass
class Config:
    envs: int = 6
    steps: int = 128
    batch: int = 192
    epochs: int = 3
    discount: float = 0.99
    trace: float = 0.95
    clip: float = 0.1


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(6, 96), nn.ReLU(), nn.Linear(96, 96), nn.ReLU())
        self.policy = nn.Linear(96, 3)
        self.value = nn.Linear(96, 1)

    def forward(self, obs):
        h = self.trunk(torch.as_tensor(obs))
        return torch.distributions.Categorical(logits=self.policy(h)), self.value(h)[..., 0]


class Trainer:
    def __init__(self, cfg):
        self.cfg = cfg
        self.envs = gym.vector.SyncVectorEnv(
            [lambda: gym.make("Acrobot-v1", max_episode_steps=300)] * cfg.envs,
            autoreset_mode=gym.vector.AutoresetMode.SAME_STEP,
        )
        self.net = Network()
        self.opt = torch.optim.Adam(self.net.parameters(), lr=5e-4)
        self.rng = np.random.default_rng(7)
        self.obs, _ = self.envs.reset(seed=[70 + i for i in range(cfg.envs)])

    @torch.no_grad()
    def collect(self):
        cfg, rows = self.cfg, []
        for _ in range(cfg.steps):
            dist, value = self.net(self.obs)
            action = dist.sample()
            new_obs, reward, terminated, truncated, info = self.envs.step(action.numpy())
            for i in np.flatnonzero(truncated & ~terminated):
                reward[i] += cfg.discount * self.net(info["final_obs"][i])[1].item()
            logp = dist.log_prob(action).numpy()
            rows.append((self.obs, action.numpy(), logp, value.numpy(), reward, terminated | truncated))
            self.obs = new_obs
        obs, act, logp, val, rew, done = map(np.stack, zip(*rows))
        adv = np.zeros_like(val)
        following, gae = self.net(self.obs)[1].numpy(), 0.0
        for t in range(cfg.steps - 1, -1, -1):
            alive = 1.0 - done[t]
            gae = rew[t] + cfg.discount * alive * (following + cfg.trace * gae) - val[t]
            adv[t], following = gae, val[t]
        data = {"obs": obs, "act": act, "logp": logp, "adv": adv, "ret": adv + val}
        return {key: torch.from_numpy(array).flatten(0, 1) for key, array in data.items()}

    def minibatches(self, data):
        size = len(data["obs"])
        for _ in range(self.cfg.epochs):
            order = self.rng.permutation(size)
            for start in range(0, size, self.cfg.batch):
                yield {key: column[order[start : start + self.cfg.batch]] for key, column in data.items()}

    def learn(self, data):
        data["adv"] = (data["adv"] - data["adv"].mean()) / (data["adv"].std() + 1e-8)
        for mb in self.minibatches(data):
            dist, value = self.net(mb["obs"])
            ratio = torch.exp(dist.log_prob(mb["act"]) - mb["logp"])
            bounded = ratio.clip(1 - self.cfg.clip, 1 + self.cfg.clip)
            gain = torch.minimum(ratio * mb["adv"], bounded * mb["adv"]).mean()
            error = nn.functional.mse_loss(value, mb["ret"])
            loss = -gain + 0.25 * error - 0.02 * dist.entropy().mean()
            self.opt.zero_grad(set_to_none=True)
            loss.backward()
            nn.utils.clip_grad_norm_(self.net.parameters(), 1.0)
            self.opt.step()
        return loss.item()


if __name__ == "__main__":
    torch.manual_seed(7)
    trainer = Trainer(Config())
    for update in range(500):
        print(update, trainer.learn(trainer.collect()))
