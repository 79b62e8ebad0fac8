"""A list-of-tricks rewrite: fixed input scaling, orthogonal layers, a softplus std and evaluation."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn

ENV_ID = "MountainCarContinuous-v0"
N, T, UPDATES = 2, 384, 300
GAMMA, LAMDA, EPSILON = 0.999, 0.98, 0.22


def layer(n_in, n_out, gain=2**0.5):
    linear = nn.Linear(n_in, n_out)
    nn.init.orthogonal_(linear.weight, gain)
    nn.init.zeros_(linear.bias)
    return linear


def scale(obs):
    return torch.tensor((obs - np.array([-0.3, 0.0])) / np.array([0.9, 0.07]), dtype=torch.float32)


class Agent:
    def __init__(self):
        self.actor = nn.Sequential(layer(2, 64), nn.Tanh(), layer(64, 2, 0.01))
        self.critic = nn.Sequential(layer(2, 64), nn.Tanh(), layer(64, 1, 1.0))
        self.opts = [torch.optim.Adam(m.parameters(), lr=1e-3, eps=1e-5) for m in (self.actor, self.critic)]
        self.decay = [torch.optim.lr_scheduler.LinearLR(o, 1.0, 0.05, UPDATES) for o in self.opts]

    def get_dist(self, s):
        mean, raw = self.actor(s).unbind(-1)
        return torch.distributions.Normal(mean, nn.functional.softplus(raw) + 0.1)

    def update(self, s, a, logp, r, dw, done, valid):
        with torch.no_grad():
            vs = self.critic(s).squeeze(-1)  # T + 1 rows: a final observation follows its episode's last step
        deltas = r + GAMMA * (1 - dw) * vs[1:] - vs[:-1]
        adv = torch.zeros(T + 1, N)
        for t in range(T - 1, -1, -1):
            adv[t] = deltas[t] + GAMMA * LAMDA * (1 - done[t]) * adv[t + 1]
        keep = valid > 0
        v_target = (adv + vs)[:-1][keep]
        s, a, logp, adv = s[:-1][keep], a[keep], logp[keep], adv[:-1][keep]
        adv = (adv - adv.mean()) / (adv.std() + 1e-5)
        for _ in range(5):
            for idx in np.array_split(rng.permutation(len(s)), 4):
                dist = self.get_dist(s[idx])
                ratios = torch.exp(dist.log_prob(a[idx]) - logp[idx])
                surr = torch.min(ratios * adv[idx], ratios.clamp(1 - EPSILON, 1 + EPSILON) * adv[idx])
                actor_loss = (-surr - 0.01 * dist.entropy()).mean()
                critic_loss = nn.functional.mse_loss(self.critic(s[idx]).squeeze(-1), v_target[idx])
                for net, opt, loss in zip((self.actor, self.critic), self.opts, (actor_loss, critic_loss)):
                    opt.zero_grad()
                    loss.backward()
                    nn.utils.clip_grad_norm_(net.parameters(), 0.5)
                    opt.step()
        for schedule in self.decay:
            schedule.step()


@torch.no_grad()
def evaluate(env, agent):
    obs, total, over = env.reset()[0], 0.0, False
    while not over:
        obs, reward, term, trunc, _ = env.step(agent.get_dist(scale(obs)).mean.clamp(-1, 1).view(1).numpy())
        total, over = total + reward, term or trunc
    return total


torch.manual_seed(10)
rng = np.random.default_rng(10)
envs = gym.make_vec(ENV_ID, N, vectorization_mode="sync", max_episode_steps=300)
env_evaluate = gym.make(ENV_ID, max_episode_steps=300)
env_evaluate.reset(seed=1000)
agent, obs, finished = Agent(), envs.reset(seed=10)[0], np.zeros(N, dtype=bool)
for update in range(UPDATES):
    s, buffer = torch.zeros(T + 1, N, 2), torch.zeros(6, T, N)
    for t in range(T):
        s[t] = scale(obs)
        with torch.no_grad():
            dist = agent.get_dist(s[t])
            a = dist.sample()
            buffer[0, t], buffer[1, t] = a, dist.log_prob(a)
        obs, r, term, trunc, _ = envs.step(a.clamp(-1, 1).numpy()[:, None])
        buffer[2:, t] = torch.tensor(np.stack([r, term, term | trunc, ~finished]))
        finished = term | trunc
    s[T] = scale(obs)
    agent.update(s, *buffer)
    if update % 2 == 1:
        print(f"update:{update} \t evaluate_reward:{evaluate(env_evaluate, agent):.2f}")
