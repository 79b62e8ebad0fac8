"""A Kaggle kernel: a CFG class, same-step make_vec, a dict of lists, AdamW with a cosine schedule."""

from collections import defaultdict

import gymnasium as gym
import numpy as np
import torch
from torch import nn


class CFG:
    seed = 42
    n_envs = 4
    n_steps = 160
    n_iters = 300
    batch_size = 128
    gamma = 0.995
    lmbda = 0.97
    clip = 0.25


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(nn.Linear(6, 96), nn.LayerNorm(96), nn.GELU(), nn.Linear(96, 96))
        self.policy_head = nn.Sequential(nn.GELU(), nn.Linear(96, 3), nn.LogSoftmax(-1))
        self.value_head = nn.Sequential(nn.GELU(), nn.Linear(96, 1))

    def forward(self, x):
        z = self.backbone(torch.as_tensor(x, dtype=torch.float32))
        return self.policy_head(z), self.value_head(z)[:, 0]


torch.manual_seed(CFG.seed)
rng = np.random.default_rng(CFG.seed)
envs = gym.make_vec(
    "Acrobot-v1",
    num_envs=CFG.n_envs,
    vectorization_mode="sync",
    vector_kwargs={"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP},
    max_episode_steps=250,
)
model = Model()
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4, weight_decay=1e-4)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, CFG.n_iters)


@torch.no_grad()
def play(state):
    log = defaultdict(list)
    for _ in range(CFG.n_steps):
        logp, value = model(state)
        move = torch.multinomial(logp.exp(), 1)
        new_state, reward, won, timeout, info = envs.step(move[:, 0].numpy())
        landed = new_state.copy()
        for i in np.flatnonzero(won | timeout):
            landed[i] = info["final_obs"][i]
        log["state"].append(state)
        log["move"].append(move.numpy())
        log["logp"].append(logp.gather(1, move)[:, 0].numpy())
        log["value"].append(value.numpy())
        log["td"].append(reward + CFG.gamma * np.where(won, 0, model(landed)[1].numpy()) - value.numpy())
        log["over"].append(won | timeout)
        state = new_state
    running = np.zeros(CFG.n_envs)
    for td, over in zip(log["td"][::-1], log["over"][::-1]):
        running = td + CFG.gamma * CFG.lmbda * np.where(over, 0, running)
        log["adv"].insert(0, running.astype(np.float32))
    return state, {k: torch.from_numpy(np.concatenate(v)) for k, v in log.items()}


def train_fn(data):
    data["target"] = data["adv"] + data["value"]
    order = rng.permutation(len(data["adv"]))
    for start in range(0, len(order), CFG.batch_size):
        b = {k: v[order[start : start + CFG.batch_size]] for k, v in data.items()}
        logp, value = model(b["state"])
        adv = (b["adv"] - b["adv"].mean()) / (b["adv"].std() + 1e-7)
        ratio = torch.exp(logp.gather(1, b["move"])[:, 0] - b["logp"])
        pg_loss = torch.max(-adv * ratio, -adv * torch.clamp(ratio, 1 - CFG.clip, 1 + CFG.clip)).mean()
        entropy = -(logp.exp() * logp).sum(1).mean()
        loss = pg_loss + 0.5 * nn.functional.mse_loss(value, b["target"]) - 0.02 * entropy
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    return loss.item()


state, _ = envs.reset(seed=CFG.seed)
for it in range(CFG.n_iters):
    state, data = play(state)
    losses = [train_fn(data) for _ in range(3)]
    scheduler.step()
    print(f"Iter {it + 1}/{CFG.n_iters} | loss {np.mean(losses):.4f}")
