"""A supply-chain analyst's pipeline: a recording wrapper, a binomial order quantity and a hinge clip."""

from itertools import pairwise

import gymnasium as gym
import numpy as np
import torch
from torch import nn

SETTINGS = {"discount": 0.95, "smoothing": 0.7, "trust": 0.12, "days": 100, "stores": 4}


class Store(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gym.spaces.Discrete(7)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = int(self.np_random.integers(2, 9))
        return np.array([self.stock / 10, 0.0], np.float32), {}

    def step(self, action):
        demand = int(self.np_random.poisson(3))
        self.stock += int(action) - demand
        profit = 0.2 * demand - 0.02 * max(self.stock, 0) + 0.1 * min(self.stock, 0)
        return np.array([self.stock / 10, demand / 10], np.float32), profit, self.stock < -5, False, {}


class Ledger(gym.Wrapper):
    """Write down every transition, and reopen the store when its episode ends."""

    def open(self, seed=None):
        self.now, _ = self.env.reset(seed=seed)

    def trade(self, order):
        after, profit, bust, closed, _ = self.env.step(order)
        entry = [*self.now, *after, order, profit, bust, bust or closed]
        self.now = after
        if bust or closed:
            self.open()
        return entry


def network(*sizes):
    layers = [m for a, b in pairwise(sizes) for m in (nn.Linear(a, b), nn.Tanh())]
    return nn.Sequential(*layers[:-1], nn.Flatten(-2))


def orders(buyer, x):
    return torch.distributions.Binomial(6, logits=buyer(x))


@torch.no_grad()
def simulate(stores, buyer, appraiser):
    days = []
    for _ in range(SETTINGS["days"]):
        wanted = orders(buyer, torch.tensor(np.stack([store.now for store in stores]))).sample()
        days.append([store.trade(int(n)) for store, n in zip(stores, wanted)])
    book = torch.tensor(days, dtype=torch.float32).transpose(0, 1)  # store, day, column
    before, after = book[..., :2], book[..., 2:4]
    order, profit, bust, ended = book[..., 4:].unbind(-1)
    worth = appraiser(before)
    edge = profit + SETTINGS["discount"] * appraiser(after) * (1 - bust) - worth
    fade = SETTINGS["discount"] * SETTINGS["smoothing"] * (1 - ended)
    for day in range(SETTINGS["days"] - 2, -1, -1):
        edge[:, day] += fade[:, day] * edge[:, day + 1]
    columns = before, order, orders(buyer, before).log_prob(order), edge, edge + worth
    return [column.flatten(0, 1) for column in columns], profit.mean().item()


def main():
    torch.manual_seed(2)
    stores = [Ledger(gym.wrappers.TimeLimit(Store(), 30)) for _ in range(SETTINGS["stores"])]
    for number, store in enumerate(stores):
        store.open(seed=200 + number)
    buyer, appraiser = network(2, 32, 1), network(2, 32, 32, 1)
    groups = [{"params": buyer.parameters(), "lr": 2e-3}, {"params": appraiser.parameters(), "lr": 5e-3}]
    solver = torch.optim.AdamW(groups, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.StepLR(solver, 100, 0.5)
    for quarter in range(400):
        table, profit = simulate(stores, buyer, appraiser)
        for _ in range(5):
            shuffled = torch.randperm(len(table[0]))
            for x, order, logp, edge, target in zip(*(column[shuffled].split(100) for column in table)):
                lift = torch.expm1(orders(buyer, x).log_prob(order) - logp)
                regret = torch.relu(SETTINGS["trust"] * edge.abs() - lift * edge).mean()
                error = nn.functional.mse_loss(appraiser(x), target)
                solver.zero_grad(set_to_none=True)
                (regret + error).backward()
                solver.step()
        schedule.step()
        print(f"quarter {quarter}: daily profit {profit:.3f}")


if __name__ == "__main__":
    main()
