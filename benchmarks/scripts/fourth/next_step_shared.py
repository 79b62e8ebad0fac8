"""Default vector autoreset with filler rows dropped, NumPy storage and a shared trunk."""

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn

N, T = 8, 96
GAMMA, LAM, EPS = 0.98, 0.9, 0.15


class Net(nn.Module):
    def __init__(self, n_obs, n_act):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(n_obs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU())
        self.pi = nn.Linear(64, n_act)
        self.v = nn.Linear(64, 1)

    def forward(self, x):
        h = self.body(x)
        return torch.distributions.Categorical(logits=self.pi(h)), self.v(h).squeeze(-1)


def gae(rew, val, term, trunc):
    # The row after an episode's end holds its final observation, so val[t + 1] is the right bootstrap.
    adv = np.zeros_like(rew)
    running = np.zeros(N, np.float32)
    for t in range(T - 1, -1, -1):
        delta = rew[t] + GAMMA * val[t + 1] * ~term[t] - val[t]
        running = delta + GAMMA * LAM * ~(term[t] | trunc[t]) * running
        adv[t] = running
    return adv, adv + val[:-1]


def main():
    torch.manual_seed(7)
    envs = gym.make_vec("CartPole-v1", num_envs=N, vectorization_mode="sync", max_episode_steps=60)
    net = Net(4, 2)
    opt = torch.optim.Adam(net.parameters(), lr=5e-4)
    ob, _ = envs.reset(seed=7)
    resetting = np.zeros(N, bool)
    for it in range(400):
        obs, act = np.zeros((T, N, 4), np.float32), np.zeros((T, N), np.int64)
        logp, rew = np.zeros((2, T, N), np.float32)
        val = np.zeros((T + 1, N), np.float32)
        term, trunc, valid = np.zeros((3, T, N), bool)
        with torch.no_grad():
            for t in range(T):
                dist, v = net(torch.from_numpy(ob))
                a = dist.sample()
                obs[t], act[t], logp[t], val[t] = ob, a.numpy(), dist.log_prob(a).numpy(), v.numpy()
                valid[t] = ~resetting
                ob, rew[t], term[t], trunc[t], _ = envs.step(act[t])
                resetting = term[t] | trunc[t]
            val[T] = net(torch.from_numpy(ob))[1].numpy()
        adv, ret = gae(rew, val, term, trunc)
        o, a, lp, adv, ret = (torch.from_numpy(x[valid]) for x in (obs, act, logp, adv, ret))
        adv = (adv - adv.mean()) / (adv.std() + 1e-8)
        for _ in range(4):
            for idx in torch.randperm(len(o)).tensor_split(4):
                dist, v = net(o[idx])
                ratio = torch.exp(dist.log_prob(a[idx]) - lp[idx])
                surr = torch.min(ratio * adv[idx], torch.clamp(ratio, 1 - EPS, 1 + EPS) * adv[idx])
                loss = -surr.mean() + 0.5 * F.mse_loss(v, ret[idx]) - 0.005 * dist.entropy().mean()
                opt.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(net.parameters(), 1.0)
                opt.step()
        print(f"iteration {it}: mean target {ret.mean():.2f}")


if __name__ == "__main__":
    main()
