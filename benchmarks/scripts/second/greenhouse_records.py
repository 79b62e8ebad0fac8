"""An applied thesis: its own MultiDiscrete task, a NumPy record array, one head per control, RMSprop."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

DISCOUNT, TRACE, EPSILON = 0.97, 0.85, 0.15
HOUSES, HOURS = 3, 100
FIELDS = [("x", "f4", 2), ("u", "i8", 2), ("end", "?"), *((k, "f4") for k in ("lp", "r", "v", "v2", "adv"))]


class Greenhouse(gym.Env):
    """Keep temperature and soil moisture near zero; the crop is lost if either leaves [-1, 1]."""

    observation_space = gym.spaces.Box(-3.0, 3.0, (2,), np.float32)
    action_space = gym.spaces.MultiDiscrete([3, 4])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.climate = self.np_random.uniform(-0.5, 0.5, 2)
        return self.climate.astype(np.float32), {}

    def step(self, action):
        self.climate += 0.12 * (action - np.array([1.0, 1.5])) + self.np_random.normal(0, 0.04, 2)
        lost = bool(np.abs(self.climate).max() > 1)
        return self.climate.astype(np.float32), float(1 - np.square(self.climate).mean()), lost, False, {}


class Controller(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Linear(2, 48), nn.Tanh())
        self.heads = nn.ModuleList([nn.Linear(48, 3), nn.Linear(48, 4)])
        self.critic = nn.Sequential(nn.Linear(2, 48), nn.Tanh(), nn.Linear(48, 1))

    def value(self, x):
        return self.critic(torch.as_tensor(x)).squeeze(-1)

    def forward(self, x, u=None):
        z = self.features(torch.as_tensor(x))
        dists = [Categorical(logits=head(z)) for head in self.heads]
        if u is None:
            u = torch.stack([d.sample() for d in dists], -1)
        lp = sum(d.log_prob(u[..., k]) for k, d in enumerate(dists))
        return u, lp, sum(d.entropy() for d in dists)


@torch.no_grad()
def simulate(net, house, x):
    rec = np.zeros(HOURS, FIELDS)
    for h in range(HOURS):
        u, lp, _ = net(x)
        x2, r, lost, harvest, _ = house.step(u.numpy())
        v2 = 0.0 if lost else net.value(x2).item()
        rec[h] = (x, u.numpy(), lost or harvest, lp.item(), r, net.value(x).item(), v2, 0.0)
        x = house.reset()[0] if lost or harvest else x2
    acc = 0.0
    for row in rec[::-1]:
        if row["end"]:
            acc = 0.0
        acc = row["r"] + DISCOUNT * row["v2"] - row["v"] + DISCOUNT * TRACE * acc
        row["adv"] = acc
    return rec, x


def main():
    torch.manual_seed(5)
    rng = np.random.default_rng(5)
    houses = [gym.wrappers.TimeLimit(Greenhouse(), 36) for _ in range(HOUSES)]
    current = [house.reset(seed=50 + k)[0] for k, house in enumerate(houses)]
    net = Controller()
    rms = torch.optim.RMSprop(net.parameters(), lr=1e-3, eps=1e-5)
    for season in range(500):
        parts, current = zip(*(simulate(net, house, x) for house, x in zip(houses, current)))
        table = np.concatenate(parts)
        centre, scale = float(table["adv"].mean()), float(table["adv"].std()) + 1e-8
        for _ in range(6):
            for part in np.array_split(rng.permutation(len(table)), 3):
                col = {name: torch.from_numpy(table[name][part]) for name in table.dtype.names}
                _, lp, entropy = net(col["x"], col["u"])
                weight = (col["adv"] - centre) / scale
                rho = (lp - col["lp"]).exp()
                both = torch.stack([rho, rho.clamp(1 - EPSILON, 1 + EPSILON)]) * weight
                fit = (net.value(col["x"]) - (col["adv"] + col["v"])).square().mean()
                rms.zero_grad()
                (0.5 * fit - both.amin(0).mean() - 0.01 * entropy.mean()).backward()
                rms.step()
        print("season", season, "mean reward", table["r"].mean())


if __name__ == "__main__":
    main()
