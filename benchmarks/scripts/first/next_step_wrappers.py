"""A research single file: next-step vectors, normalising wrappers, preallocated tensors, value clipping."""

import argparse

import gymnasium as gym
import torch
from torch import nn


def mlp(inputs, outputs, gain):
    layers = [nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs)]
    for layer, scale in zip(layers[::2], (2**0.5, 2**0.5, gain)):
        nn.init.orthogonal_(layer.weight, scale)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(*layers)


class Agent(nn.Module):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.mu = mlp(obs_dim, act_dim, 0.01)
        self.v = mlp(obs_dim, 1, 1.0)
        self.log_std = nn.Parameter(torch.zeros(act_dim))

    def forward(self, x):
        return torch.distributions.Normal(self.mu(x), self.log_std.exp()), self.v(x).squeeze(-1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--num-envs", type=int, default=4)
    parser.add_argument("--num-steps", type=int, default=256)
    parser.add_argument("--updates", type=int, default=400)
    parser.add_argument("--gamma", type=float, default=0.95)
    parser.add_argument("--gae-lambda", type=float, default=0.9)
    parser.add_argument("--clip", type=float, default=0.2)
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    envs = gym.make_vec("Pendulum-v1", args.num_envs, vectorization_mode="sync")
    envs = gym.wrappers.vector.NormalizeObservation(envs)
    envs = gym.wrappers.vector.NormalizeReward(envs, gamma=args.gamma)
    agent = Agent(3, 1)
    optimizer = torch.optim.Adam(agent.parameters(), lr=1e-3, eps=1e-5)

    shape = (args.num_steps, args.num_envs)
    obs, actions = torch.zeros(*shape, 3), torch.zeros(*shape, 1)
    logps, rewards, terms, dones, advs = (torch.zeros(shape) for _ in range(5))
    values = torch.zeros(args.num_steps + 1, args.num_envs)
    valid = torch.zeros(shape, dtype=torch.bool)
    ob, _ = envs.reset(seed=args.seed)
    resetting = torch.zeros(args.num_envs, dtype=torch.bool)

    for update in range(args.updates):
        optimizer.param_groups[0]["lr"] = 1e-3 * (1 - update / args.updates)
        with torch.no_grad():
            for t in range(args.num_steps):
                obs[t] = torch.as_tensor(ob)
                valid[t] = ~resetting
                pi, values[t] = agent(obs[t])
                action = pi.sample()
                actions[t] = action
                logps[t] = pi.log_prob(action).sum(-1)
                ob, reward, term, trunc, _ = envs.step(action.clamp(-2, 2).numpy())
                resetting = torch.as_tensor(term | trunc)
                rewards[t], terms[t], dones[t] = torch.as_tensor(reward), torch.as_tensor(term), resetting
            values[-1] = agent(torch.as_tensor(ob, dtype=torch.float32))[1]

            # The row after an episode's last step holds its final observation.
            carry = torch.zeros(args.num_envs)
            for t in reversed(range(args.num_steps)):
                delta = rewards[t] + args.gamma * values[t + 1] * (1 - terms[t]) - values[t]
                carry = delta + args.gamma * args.gae_lambda * (1 - dones[t]) * carry
                advs[t] = carry

        b_obs, b_act, b_logp, b_adv, b_val = (x[valid] for x in (obs, actions, logps, advs, values[:-1]))
        b_ret = b_adv + b_val
        for _ in range(5):
            for mb in torch.randperm(len(b_obs)).tensor_split(4):
                pi, v = agent(b_obs[mb])
                ratio = (pi.log_prob(b_act[mb]).sum(-1) - b_logp[mb]).exp()
                a = (b_adv[mb] - b_adv[mb].mean()) / (b_adv[mb].std() + 1e-8)
                pg_loss = torch.max(-a * ratio, -a * ratio.clamp(1 - args.clip, 1 + args.clip)).mean()
                v_near = b_val[mb] + (v - b_val[mb]).clamp(-args.clip, args.clip)
                v_loss = 0.5 * torch.max((v - b_ret[mb]) ** 2, (v_near - b_ret[mb]) ** 2).mean()
                optimizer.zero_grad()
                (pg_loss + 0.5 * v_loss).backward()
                nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
                optimizer.step()
        print(f"update={update} reward={rewards[valid].mean():.3f} v_loss={v_loss.item():.3f}")
