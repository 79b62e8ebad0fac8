"""A command-line tool: argparse, a state-dependent std, gradient accumulation, evaluation and checkpoints."""

import argparse
import tempfile
from pathlib import Path

import gymnasium as gym
import torch
from torch import nn


class Actor(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 64), nn.ELU(), nn.Linear(64, 64), nn.ELU())
        self.mean, self.spread = nn.Linear(64, 1), nn.Linear(64, 1)

    def forward(self, obs):
        hidden = self.body(obs)
        std = nn.functional.softplus(self.spread(hidden) + 1.0) + 0.01
        return torch.distributions.Independent(torch.distributions.Normal(self.mean(hidden), std), 1)


@torch.no_grad()
def evaluate(actor, env):
    obs, total, done = env.reset()[0], 0.0, False
    while not done:
        obs, reward, terminated, truncated, _ = env.step(actor(torch.tensor(obs)).mean.clamp(-2, 2).numpy())
        total, done = total + reward, terminated or truncated
    return total


def main(args):
    torch.manual_seed(args.seed)
    env, eval_env = gym.make("Pendulum-v1"), gym.make("Pendulum-v1")
    eval_env.reset(seed=args.seed + 1000)
    actor = Actor()
    critic = nn.Sequential(nn.Linear(3, 128), nn.ELU(), nn.Linear(128, 1), nn.Flatten(0))
    weights = [*actor.parameters(), *critic.parameters()]
    optim = torch.optim.Adam([{"params": actor.parameters()}, {"params": critic.parameters(), "lr": 2e-3}])
    out = args.out or Path(tempfile.mkdtemp())
    n = args.micro_batch * args.accumulate * args.minibatches
    obs, _ = env.reset(seed=args.seed)
    for iteration in range(args.iterations):
        before, after, actions = torch.zeros(n, 3), torch.zeros(n, 3), torch.zeros(n, 1)
        rewards, old_logp, alive, ongoing = torch.zeros(4, n)
        with torch.no_grad():
            for t in range(n):
                before[t] = torch.tensor(obs)
                dist = actor(before[t])
                action = dist.sample()
                actions[t], old_logp[t] = action, dist.log_prob(action)
                obs, reward, terminated, truncated, _ = env.step(action.clamp(-2, 2).numpy())
                after[t], rewards[t] = torch.tensor(obs), float(reward) / 10
                alive[t] = float(not terminated)
                ongoing[t] = float(not (terminated or truncated))
                if terminated or truncated:
                    obs, _ = env.reset()
            baseline = critic(before)
            errors = rewards + args.gamma * alive * critic(after) - baseline
            gae = torch.zeros(n + 1)
            for t in reversed(range(n)):
                gae[t] = errors[t] + args.gamma * args.lam * ongoing[t] * gae[t + 1]
            returns = gae[:n] + baseline
            scores = (gae[:n] - gae[:n].mean()) / (gae[:n].std() + 1e-8)
        for _ in range(args.epochs):
            for minibatch in torch.randperm(n).view(args.minibatches, args.accumulate, -1):
                optim.zero_grad()
                for ids in minibatch:
                    dist = actor(before[ids])
                    ratio = torch.exp(dist.log_prob(actions[ids]) - old_logp[ids])
                    bounded = 1 + (ratio - 1).clamp(-args.clip, args.clip)
                    surrogate = torch.min(ratio * scores[ids], bounded * scores[ids]).mean()
                    critic_loss = 0.5 * (critic(before[ids]) - returns[ids]).pow(2).mean()
                    loss = critic_loss - surrogate - 0.003 * dist.entropy().mean()
                    (loss / args.accumulate).backward()
                nn.utils.clip_grad_norm_(weights, 1.0)
                optim.step()
        if iteration % args.eval_every == 0:
            print(f"iteration {iteration}: evaluation return {evaluate(actor, eval_env):.1f}")
            torch.save({"actor": actor.state_dict(), "optim": optim.state_dict()}, out / "latest.pt")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--iterations", type=int, default=300)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--minibatches", type=int, default=4)
    parser.add_argument("--accumulate", type=int, default=2)
    parser.add_argument("--micro-batch", type=int, default=64)
    parser.add_argument("--gamma", type=float, default=0.95)
    parser.add_argument("--lam", type=float, default=0.92)
    parser.add_argument("--clip", type=float, default=0.2)
    parser.add_argument("--eval-every", type=int, default=2)
    parser.add_argument("--out", type=Path, help="an existing folder for checkpoints")
    main(parser.parse_args())
