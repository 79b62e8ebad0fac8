"""Minimal blog style: transition tuples, gathered probabilities and advantages recomputed each epoch."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn

gamma = 0.98
lmbda = 0.92
eps_clip = 0.1
horizon = 128


class PPO(nn.Module):
    def __init__(self):
        super().__init__()
        self.data = []
        self.fc = nn.Linear(6, 128)
        self.fc_pi = nn.Linear(128, 3)
        self.fc_v = nn.Linear(128, 1)
        self.optimizer = torch.optim.Adam(self.parameters(), lr=7e-4)

    def pi(self, x):
        return torch.softmax(self.fc_pi(torch.relu(self.fc(x))), dim=-1)

    def v(self, x):
        return self.fc_v(torch.relu(self.fc(x)))

    def learn(self):
        columns = [torch.tensor(np.array(c), dtype=torch.float32) for c in zip(*self.data, strict=True)]
        s, a, r, s2, prob_a, dead, over = (c.view(len(self.data), -1) for c in columns)
        self.data = []
        for _ in range(4):
            with torch.no_grad():
                baseline = self.v(s)
                delta = r + gamma * self.v(s2) * (1 - dead) - baseline
            acc, backwards = 0.0, []
            for d, end in zip(delta.flatten().tolist()[::-1], over.flatten().tolist()[::-1], strict=True):
                acc = d + gamma * lmbda * acc * (1 - end)
                backwards.append([acc])
            advantage = torch.tensor(backwards[::-1])
            target = advantage + baseline
            ratio = self.pi(s).gather(1, a.long()) / prob_a
            clipped = torch.clamp(ratio, 1 - eps_clip, 1 + eps_clip)
            policy_loss = -torch.min(ratio * advantage, clipped * advantage).mean()
            loss = policy_loss + nn.functional.smooth_l1_loss(self.v(s), target)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()


def main():
    env = gym.make("Acrobot-v1")
    model = PPO()
    s, _ = env.reset(seed=11)
    score = 0.0
    for _ in range(3000):
        for _ in range(horizon):
            prob = model.pi(torch.from_numpy(s)).detach()
            a = torch.multinomial(prob, 1).item()
            s2, r, terminated, truncated, _ = env.step(a)
            model.data.append((s, a, r / 10, s2, prob[a].item(), terminated, terminated or truncated))
            s = s2
            score += r
            if terminated or truncated:
                print("score", score)
                s, score = env.reset()[0], 0.0
        model.learn()


if __name__ == "__main__":
    main()
