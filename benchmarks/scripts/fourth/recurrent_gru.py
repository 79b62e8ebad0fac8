"""Recurrent style: a GRU policy replayed over whole sequences, with minibatches of environments."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

ENVS, LENGTH, HIDDEN = 8, 32, 32
GAMMA, LAMBDA, CLIP = 0.995, 0.9, 0.2


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(4, HIDDEN), nn.Tanh())
        self.cell = nn.GRUCell(HIDDEN, HIDDEN)
        self.actor, self.critic = nn.Linear(HIDDEN, 2), nn.Linear(HIDDEN, 1)

    def forward(self, obs, hidden):
        hidden = self.cell(self.encode(obs), hidden)
        return self.actor(hidden), self.critic(hidden)[:, 0], hidden

    def unroll(self, obs, hidden, alive):
        logits, values = [], []
        for t in range(len(obs)):
            logit, value, hidden = self(obs[t], hidden)
            hidden = hidden * alive[t, :, None]
            logits.append(logit)
            values.append(value)
        return Categorical(logits=torch.stack(logits)), torch.stack(values)


def train():
    torch.manual_seed(2)
    envs = gym.vector.SyncVectorEnv(
        [lambda: gym.make("CartPole-v1", max_episode_steps=100) for _ in range(ENVS)],
        autoreset_mode=gym.vector.AutoresetMode.SAME_STEP,
    )
    model = Recurrent()
    optim = torch.optim.RMSprop(model.parameters(), lr=5e-4, eps=1e-5)
    x, hidden = torch.tensor(envs.reset(seed=2)[0]), torch.zeros(ENVS, HIDDEN)
    for update in range(1000):
        first_hidden, steps = hidden.clone(), []
        with torch.no_grad():
            for _ in range(LENGTH):
                logits, value, hidden = model(x, hidden)
                dist = Categorical(logits=logits)
                action = dist.sample()
                new, reward, term, trunc, info = envs.step(action.numpy())
                successor = new.copy()
                for i in np.flatnonzero(term | trunc):
                    successor[i] = info["final_obs"][i]
                ahead = model(torch.tensor(successor), hidden)[1] * torch.tensor(~term)
                live = torch.tensor(~(term | trunc)).float()
                steps.append(
                    (x, action, dist.log_prob(action), value, torch.tensor(reward).float(), ahead, live)
                )
                x, hidden = torch.tensor(new), hidden * live[:, None]
        obs, actions, old_logp, values, rewards, aheads, alive = map(torch.stack, zip(*steps, strict=True))
        adv = rewards + GAMMA * aheads - values
        for t in reversed(range(LENGTH - 1)):
            adv[t] += GAMMA * LAMBDA * alive[t] * adv[t + 1]
        targets = adv + values
        adv = (adv - adv.mean()) / (adv.std() + 1e-5)
        for _ in range(4):
            for cols in torch.randperm(ENVS).chunk(2):
                dist, value = model.unroll(obs[:, cols], first_hidden[cols], alive[:, cols])
                ratio = torch.exp(dist.log_prob(actions[:, cols]) - old_logp[:, cols])
                both = torch.stack([ratio, ratio.clamp(1 - CLIP, 1 + CLIP)]) * adv[:, cols]
                value_loss = 0.5 * (targets[:, cols] - value).pow(2).mean()
                loss = -both.min(0).values.mean() + value_loss - 0.01 * dist.entropy().mean()
                optim.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(model.parameters(), 0.5)
                optim.step()
        print(f"[{update}] episodes ended: {int((1 - alive).sum())}")


if __name__ == "__main__":
    train()
