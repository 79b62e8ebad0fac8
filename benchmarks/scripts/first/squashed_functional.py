"""Small typed functions: a tanh-squashed Gaussian in three dimensions, a generator, GAE by matrix product."""

from collections.abc import Iterator
from itertools import islice

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Normal

GAMMA, LAMBDA, CLIP, HORIZON = 0.94, 0.85, 0.22, 300


class Hover(gym.Env):
    """Hold a point near the origin against gusts. Leaving the cube ends the episode."""

    observation_space = gym.spaces.Box(-2.0, 2.0, (3,), np.float32)
    action_space = gym.spaces.Box(-1.0, 1.0, (3,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.age = self.np_random.uniform(-0.5, 0.5, 3), 0
        return self.x.astype(np.float32), {}

    def step(self, action):
        self.x = self.x + 0.15 * action + self.np_random.uniform(-0.05, 0.05, 3)
        self.age += 1
        lost = bool(np.abs(self.x).max() > 1)
        return self.x.astype(np.float32), float(np.exp(-self.x @ self.x)), lost, self.age >= 30, {}


def gaussian(nets: nn.ModuleDict, obs: Tensor) -> Normal:
    mean, log_std = nets["actor"](obs).chunk(2, dim=-1)
    return Normal(mean, log_std.clamp(-4, 1).exp())


def squashed_log_prob(base: Normal, pre: Tensor) -> Tensor:
    log_slope = 2 * (np.log(2) - pre - nn.functional.softplus(-2 * pre))
    return (base.log_prob(pre) - log_slope).sum(-1)


@torch.no_grad()
def experience(env: gym.Env, nets: nn.ModuleDict) -> Iterator[tuple[Tensor, ...]]:
    obs = torch.tensor(env.reset(seed=21)[0])
    while True:
        base = gaussian(nets, obs)
        pre = base.sample()
        seen, *outcome, _ = env.step(pre.tanh().numpy())
        reward, lost, expired = torch.tensor(outcome, dtype=torch.float32)
        successor = torch.tensor(seen)
        yield obs, pre, squashed_log_prob(base, pre), reward, successor, lost, torch.maximum(lost, expired)
        obs = torch.tensor(env.reset()[0]) if lost or expired else successor


def accumulate(deltas: Tensor, ended: Tensor) -> Tensor:
    episode = ended.cumsum(0) - ended
    time = torch.arange(len(deltas))
    weights = torch.triu((GAMMA * LAMBDA) ** (time[None] - time[:, None]).abs())
    return (weights * (episode[None] == episode[:, None])) @ deltas


def standardise(x: Tensor) -> Tensor:
    return (x - x.mean()) / (x.std() + 1e-8)


def surrogate(log_ratio: Tensor, advantage: Tensor) -> Tensor:
    ratio = log_ratio.exp()
    pessimistic = torch.where(advantage >= 0, ratio.clamp(max=1 + CLIP), ratio.clamp(min=1 - CLIP))
    return (pessimistic * advantage).mean()


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    loss.backward()
    nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], 1.0)
    optimiser.step()
    optimiser.zero_grad()


def main() -> None:
    torch.manual_seed(21)
    sizes = {"actor": 6, "critic": 1}
    nets = nn.ModuleDict(
        {name: nn.Sequential(nn.Linear(3, 48), nn.SiLU(), nn.Linear(48, n)) for name, n in sizes.items()}
    )
    optimisers = {name: torch.optim.Adam(net.parameters(), lr=1e-3) for name, net in nets.items()}
    stream = experience(Hover(), nets)
    for round_number in range(600):
        obs, pre, logp, reward, successor, lost, ended = map(torch.stack, zip(*islice(stream, HORIZON)))
        with torch.no_grad():
            value, onward = nets["critic"](obs).view(-1), nets["critic"](successor).view(-1)
        advantage = accumulate(reward + GAMMA * (1 - lost) * onward - value, ended)
        target = value + advantage
        for _ in range(4):
            for part in torch.randperm(HORIZON).view(3, -1):
                log_ratio = squashed_log_prob(gaussian(nets, obs[part]), pre[part]) - logp[part]
                descend(optimisers["actor"], -surrogate(log_ratio, standardise(advantage[part])))
                estimate = nets["critic"](obs[part]).view(-1)
                descend(optimisers["critic"], (estimate - target[part]).square().mean())
        print(f"round {round_number}: reward per step {reward.mean():.3f}")


if __name__ == "__main__":
    main()
