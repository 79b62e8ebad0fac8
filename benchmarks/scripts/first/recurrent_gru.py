"""A memory experiment: a GRU policy, a plain list of environments, minibatches of whole sequences."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn

n_envs, n_steps, width = 8, 32, 32
gamma, gae_lambda, clip_eps = 0.985, 0.93, 0.18


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(4, width)
        self.cell = nn.GRUCell(width, width)
        self.pi = nn.Linear(width, 2)
        self.vf = nn.Linear(width, 1)

    def forward(self, x, h):
        h = self.cell(torch.tanh(self.embed(x)), h)
        return self.pi(h), self.vf(h).squeeze(-1), h

    def unroll(self, xs, h, dones):
        logits, values = [], []
        for x, done in zip(xs, dones):
            logit, value, h = self(x, h)
            h = h * (1 - done[:, None])
            logits.append(logit)
            values.append(value)
        return torch.distributions.Categorical(logits=torch.stack(logits)), torch.stack(values)


def train():
    torch.manual_seed(9)
    envs = [gym.make("CartPole-v1", max_episode_steps=100) for _ in range(n_envs)]
    current = torch.tensor(np.stack([env.reset(seed=900 + i)[0] for i, env in enumerate(envs)]))
    net = Recurrent()
    optim = torch.optim.Adam(net.parameters(), lr=1e-3)
    hidden = torch.zeros(n_envs, width)

    for it in range(1000):
        xs = torch.empty(n_steps, n_envs, 4)
        acts = torch.empty(n_steps, n_envs, dtype=torch.long)
        logp, val, val_next, rew, term, done, adv = (torch.zeros(n_steps, n_envs) for _ in range(7))
        first_hidden = hidden.clone()
        with torch.no_grad():
            for t in range(n_steps):
                xs[t] = current
                logits, val[t], hidden = net(xs[t], hidden)
                dist = torch.distributions.Categorical(logits=logits)
                acts[t] = dist.sample()
                logp[t] = dist.log_prob(acts[t])
                reached = torch.empty(n_envs, 4)
                for i, env in enumerate(envs):
                    ob, r, terminated, truncated, _ = env.step(acts[t, i].item())
                    reached[i] = torch.from_numpy(ob)
                    rew[t, i], term[t, i], done[t, i] = r, float(terminated), float(terminated or truncated)
                    current[i] = torch.from_numpy(env.reset()[0] if terminated or truncated else ob)
                val_next[t] = net(reached, hidden)[1]
                hidden = hidden * (1 - done[t, :, None])

        delta = rew + gamma * (1 - term) * val_next - val
        trace = torch.zeros(n_envs)
        for t in reversed(range(n_steps)):
            trace = delta[t] + gamma * gae_lambda * (1 - done[t]) * trace
            adv[t] = trace
        ret = adv + val
        adv = (adv - adv.mean()) / (adv.std() + 1e-5)

        for _ in range(3):
            for cols in torch.randperm(n_envs).chunk(2):
                dist, v = net.unroll(xs[:, cols], first_hidden[cols], done[:, cols])
                ratio = torch.exp(dist.log_prob(acts[:, cols]) - logp[:, cols])
                clipped = torch.clamp(ratio, 1 - clip_eps, 1 + clip_eps)
                policy_loss = -torch.min(ratio * adv[:, cols], clipped * adv[:, cols]).mean()
                value_loss = nn.functional.huber_loss(v, ret[:, cols], delta=5.0)
                optim.zero_grad()
                (policy_loss + 0.3 * value_loss - 0.01 * dist.entropy().mean()).backward()
                nn.utils.clip_grad_norm_(net.parameters(), max_norm=0.5)
                optim.step()
        print(f"[{it}] episodes ended: {int(done.sum())}, value loss: {value_loss.item():.2f}")


if __name__ == "__main__":
    train()
