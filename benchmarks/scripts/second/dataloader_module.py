"""A supervised-learning habit: a module with training_step, a DataLoader and a multivariate normal."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Hovercraft(gym.Env):
    """Steer to the middle of a square pond; touching the bank ends the episode."""

    observation_space = gym.spaces.Box(-5.0, 5.0, (4,), np.float32)
    action_space = gym.spaces.Box(-1.0, 1.0, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pos, self.vel = self.np_random.uniform(-0.7, 0.7, 2), np.zeros(2)
        return np.float32([*self.pos, *self.vel]), {}

    def step(self, action):
        self.vel = 0.9 * self.vel + 0.2 * action
        self.pos = self.pos + 0.1 * self.vel
        aground = bool(np.abs(self.pos).max() > 1)
        return np.float32([*self.pos, *self.vel]), float(np.exp(-self.pos @ self.pos)), aground, False, {}


class PPOModule(nn.Module):
    def __init__(self, gamma=0.975, gae_lambda=0.95, clip_ratio=0.18, num_envs=6, num_steps=64):
        super().__init__()
        self.gamma, self.gae_lambda = gamma, gae_lambda
        self.clip_ratio, self.num_steps = clip_ratio, num_steps
        self.mu = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 2))
        self.critic = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 1), nn.Flatten(-2))
        self.log_std = nn.Parameter(torch.full((2,), -0.3))
        self.envs = gym.vector.SyncVectorEnv(
            [lambda: gym.wrappers.TimeLimit(Hovercraft(), 45)] * num_envs,
            autoreset_mode=gym.vector.AutoresetMode.SAME_STEP,
        )
        self.obs = torch.tensor(self.envs.reset(seed=123)[0])

    def forward(self, obs):
        return torch.distributions.MultivariateNormal(self.mu(obs), scale_tril=self.log_std.exp().diag())

    @torch.no_grad()
    def train_dataloader(self):
        history = []
        for _ in range(self.num_steps):
            dist = self(self.obs)
            action = dist.sample()
            obs, reward, terminated, truncated, info = self.envs.step(action.numpy().clip(-1, 1))
            leftover = torch.zeros(len(obs))
            for i in np.flatnonzero(truncated & ~terminated):
                leftover[i] = self.critic(torch.tensor(info["final_obs"][i])[None]).item()
            done = torch.tensor(terminated | truncated)
            history.append((self.obs, action, dist.log_prob(action), torch.tensor(reward), done, leftover))
            self.obs = torch.tensor(obs)
        obs, actions, log_probs, rewards, dones, leftovers = (torch.stack(x, 1) for x in zip(*history))
        values = self.critic(obs)
        following = torch.cat([values[:, 1:], self.critic(self.obs)[:, None]], 1)
        following = torch.where(dones, leftovers, following)
        advantages = rewards.float() + self.gamma * following - values
        for t in reversed(range(self.num_steps - 1)):
            advantages[:, t] += self.gamma * self.gae_lambda * ~dones[:, t] * advantages[:, t + 1]
        columns = (obs, actions, log_probs, advantages, advantages + values)
        dataset = TensorDataset(*(x.flatten(0, 1) for x in columns))
        return DataLoader(dataset, batch_size=100, shuffle=True)

    def training_step(self, batch):
        obs, action, old_log_prob, advantage, target = batch
        std, mean = torch.std_mean(advantage)
        advantage = (advantage - mean) / (std + 1e-8)
        dist = self(obs)
        ratio = (dist.log_prob(action) - old_log_prob).exp()
        clipped = ratio.clamp(min=1 - self.clip_ratio, max=1 + self.clip_ratio)
        return {
            "policy": -torch.min(advantage * ratio, advantage * clipped).mean(),
            "value": 0.5 * nn.functional.smooth_l1_loss(self.critic(obs), target),
            "entropy": -0.004 * dist.entropy().mean(),
        }


def fit(module, rounds=300, epochs=5):
    optimizer = torch.optim.Adam(module.parameters(), lr=2e-3)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=100, gamma=0.5)
    for index in range(rounds):
        loader = module.train_dataloader()
        for _ in range(epochs):
            for batch in loader:
                losses = module.training_step(batch)
                module.zero_grad()
                sum(losses.values()).backward()
                nn.utils.clip_grad_norm_(module.parameters(), 0.7)
                optimizer.step()
        scheduler.step()
        print(index, {name: round(loss.item(), 4) for name, loss in losses.items()})


if __name__ == "__main__":
    torch.manual_seed(123)
    fit(PPOModule())
