"""A minimalist's gist: one class that is network, memory and learner, with one-hot probabilities."""

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as fn
from torch import nn

gamma, lmbda, eps_clip, horizon, k_epoch = 0.98, 0.9, 0.1, 200, 4


class PPO(nn.Module):
    def __init__(self):
        super().__init__()
        self.data = []
        self.fc = nn.Linear(4, 128)
        self.fc_pi = nn.Linear(128, 2)
        self.fc_v = nn.Linear(128, 1)
        self.opt = torch.optim.Adam(self.parameters(), lr=1e-3)

    def pi(self, x):
        return self.fc_pi(self.fc(x).relu()).softmax(-1)

    def v(self, x):
        return self.fc_v(self.fc(x).relu()).squeeze(-1)

    def learn(self):
        s, a, r, s2, p_old, dead, over = (torch.tensor(np.array(c)).float() for c in zip(*self.data))
        self.data = []
        hot = fn.one_hot(a.long(), 2)
        with torch.no_grad():
            v = self.v(s)
            delta = r + gamma * self.v(s2) * (1 - dead) - v
        adv, run = torch.zeros_like(r), 0.0
        for t in reversed(range(len(r))):
            run = delta[t] + gamma * lmbda * (1 - over[t]) * run
            adv[t] = run
        target = adv + v
        for _ in range(k_epoch):
            ratio = (self.pi(s) * hot).sum(1) / p_old
            surr1 = ratio * adv
            surr2 = ratio.clamp(1 - eps_clip, 1 + eps_clip) * adv
            loss = -torch.min(surr1, surr2).mean() + fn.mse_loss(self.v(s), target)
            self.opt.zero_grad()
            loss.backward()
            self.opt.step()


def main():
    torch.manual_seed(0)
    env, model = gym.make("CartPole-v1"), PPO()
    s, _ = env.reset(seed=0)
    score, scores = 0.0, [0.0]
    for n in range(1000):
        for _ in range(horizon):
            with torch.no_grad():
                prob = model.pi(torch.from_numpy(s))
            a = torch.multinomial(prob, 1).item()
            s2, r, term, trunc, _ = env.step(a)
            model.data.append((s, a, r, s2, prob[a].item(), term, term or trunc))
            s, score = s2, score + r
            if term or trunc:
                scores.append(score)
                s, score = env.reset()[0], 0.0
        model.learn()
        print(f"# {n} avg score {np.mean(scores[-20:]):.1f}")


if __name__ == "__main__":
    main()
