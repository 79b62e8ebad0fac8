"""Engineering style: a dataclass config, manual vector resets, a DataLoader and greedy evaluation."""

from dataclasses import dataclass

import gymnasium as gym
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


@dataclass(frozen=True)
class Config:
    env_id: str = "CartPole-v1"
    n_envs: int = 3
    n_steps: int = 150
    gamma: float = 0.985
    lam: float = 0.8
    clip: float = 0.18
    max_kl: float = 0.03


class Trainer:
    def __init__(self, cfg: Config):
        self.cfg = cfg
        self.envs = gym.vector.SyncVectorEnv(
            [lambda: gym.make(cfg.env_id)] * cfg.n_envs, autoreset_mode=gym.vector.AutoresetMode.DISABLED
        )
        self.eval_env = gym.make(cfg.env_id)
        self.eval_env.reset(seed=999)
        self.nets = nn.ModuleDict(
            {
                k: nn.Sequential(nn.Linear(4, 64), nn.ELU(), nn.Linear(64, n))
                for k, n in (("pi", 2), ("vf", 1))
            }
        )
        self.optimizer = torch.optim.Adam(self.nets.parameters(), lr=1e-3)
        self.obs, _ = self.envs.reset(seed=[20 + i for i in range(cfg.n_envs)])

    def distribution(self, obs):
        return torch.distributions.Categorical(logits=self.nets["pi"](obs))

    @torch.no_grad()
    def collect(self) -> TensorDataset:
        cfg, frames = self.cfg, []
        for _ in range(cfg.n_steps):
            action = self.distribution(torch.tensor(self.obs)).sample().numpy()
            nxt, reward, term, trunc, _ = self.envs.step(action)
            done = term | trunc
            frames.append([torch.tensor(x) for x in (self.obs, action, reward, nxt, term, done)])
            self.obs = self.envs.reset(options={"reset_mask": done})[0] if done.any() else nxt
        obs, action, reward, nxt, term, done = (torch.stack(x, dim=1) for x in zip(*frames, strict=True))
        value, next_value = self.nets["vf"](obs)[..., 0], self.nets["vf"](nxt)[..., 0]
        target, later = torch.empty_like(value), next_value[:, -1]
        for t in reversed(range(cfg.n_steps)):
            blend = (1 - cfg.lam) * next_value[:, t] + cfg.lam * later
            future = torch.where(done[:, t], next_value[:, t], blend)
            target[:, t] = later = reward[:, t].float() + cfg.gamma * future * ~term[:, t]
        log_prob = self.distribution(obs).log_prob(action)
        return TensorDataset(*(x.flatten(0, 1) for x in (obs, action, log_prob, target - value, target)))

    def optimise(self, dataset: TensorDataset) -> None:
        loader = DataLoader(dataset, batch_size=100, shuffle=True)
        for _ in range(6):
            kls = []
            for obs, action, old_log_prob, advantage, target in loader:
                weight = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
                dist = self.distribution(obs)
                log_ratio = dist.log_prob(action) - old_log_prob
                ratio = log_ratio.exp()
                clipped = 1 + (ratio - 1).clamp(-self.cfg.clip, self.cfg.clip)
                losses = {
                    "policy": -torch.min(ratio * weight, clipped * weight).mean(),
                    "value": 0.5 * (self.nets["vf"](obs)[:, 0] - target).square().mean(),
                    "entropy": -0.01 * dist.entropy().mean(),
                }
                self.optimizer.zero_grad(set_to_none=True)
                sum(losses.values()).backward()
                nn.utils.clip_grad_norm_(self.nets.parameters(), 1.0)
                self.optimizer.step()
                kls.append((ratio - 1 - log_ratio).mean().item())
            if sum(kls) / len(kls) > self.cfg.max_kl:
                break

    @torch.no_grad()
    def evaluate(self) -> float:
        obs, total, over = self.eval_env.reset()[0], 0.0, False
        while not over:
            obs, reward, term, trunc, _ = self.eval_env.step(
                self.nets["pi"](torch.tensor(obs)).argmax().item()
            )
            total, over = total + reward, term or trunc
        return total


if __name__ == "__main__":
    torch.manual_seed(20)
    trainer = Trainer(Config())
    for iteration in range(300):
        trainer.optimise(trainer.collect())
        if iteration % 2 == 0:
            print(f"iteration {iteration}: greedy return {trainer.evaluate()}")
