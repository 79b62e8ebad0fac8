"""A neuroscience model: an Elman network on a cue task, trained on padded whole trials."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

DISCOUNT, LAMBDA, EPS = 0.97, 0.8, 0.2
TRIALS, MAX_LEN = 32, 12


class Evidence(gym.Env):
    """Noisy samples of a hidden side: choose left or right, or wait for another sample."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gym.spaces.Discrete(3)

    def stimulus(self):
        return (0.5 * np.eye(2)[self.side] + self.np_random.normal(0, 0.5, 2)).astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.stimulus(), {}

    def step(self, action):
        chose = action != 2
        reward = (1.0 if action == self.side else -1.0) if chose else -0.01
        return self.stimulus(), reward, chose, False, {}


class Circuit(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.RNN(2, 32, batch_first=True)
        self.choice, self.worth = nn.Linear(32, 3), nn.Linear(32, 1)
        self.choice.bias.data[2] = 2.5

    def forward(self, x, h=None):
        rates, h = self.rnn(x, h)
        return self.choice(rates).log_softmax(-1), self.worth(rates).squeeze(-1), h


@torch.no_grad()
def run_trial(task, circuit):
    x, h, record, over = torch.tensor(task.reset()[0]), None, [], False
    while not over:
        logp, value, h = circuit(x.view(1, 1, 2), h)
        act = torch.multinomial(logp[0, 0].exp(), 1)[0]
        obs, reward, chose, expired, _ = task.step(int(act))
        record.append((x, act, logp[0, 0, act], value[0, 0], torch.tensor(reward)))
        x, over = torch.tensor(obs), chose or expired
    xs, acts, logps, values, rewards = map(torch.stack, zip(*record))
    tail = torch.zeros(1) if chose else circuit(x.view(1, 1, 2), h)[1][0]
    rpe = rewards + DISCOUNT * torch.cat((values[1:], tail)) - values
    kernel = (DISCOUNT * LAMBDA) ** torch.arange(len(rpe))
    adv = torch.stack([rpe[t:] @ kernel[: len(rpe) - t] for t in range(len(rpe))])
    return xs, acts, logps, adv, adv + values, torch.ones(len(xs), dtype=torch.bool)


if __name__ == "__main__":
    torch.manual_seed(8)
    task, circuit = gym.wrappers.TimeLimit(Evidence(), MAX_LEN), Circuit()
    task.reset(seed=8)
    opt = torch.optim.RAdam(circuit.parameters(), lr=5e-3)
    for block in range(1500):
        trials = [run_trial(task, circuit) for _ in range(TRIALS)]
        xs, acts, old, adv, goal, live = (pad_sequence(list(c), batch_first=True) for c in zip(*trials))
        adv = (adv - adv[live].mean()) / (adv[live].std() + 1e-8)
        for _ in range(4):
            for b in torch.randperm(TRIALS).view(2, -1):
                logp, value, _ = circuit(xs[b])
                ratio = (logp.gather(2, acts[b].unsqueeze(2)).squeeze(2) - old[b]).exp()
                surrogate = torch.min(ratio * adv[b], ratio.clamp(1 - EPS, 1 + EPS) * adv[b])
                entropy = -(logp.exp() * logp).sum(2)
                cost = -surrogate + 0.5 * (value - goal[b]) ** 2 - 0.03 * entropy
                opt.zero_grad()
                cost[live[b]].mean().backward()
                nn.utils.clip_grad_norm_(circuit.parameters(), 0.5)
                opt.step()
        print(f"block {block}, mean reaction time {live.sum().item() / TRIALS:.2f}")
