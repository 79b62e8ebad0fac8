"""A distributed-library habit: next-step vectors cut into fragments that are post-processed one by one."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn

config = {"workers": 3, "length": 256, "gamma": 0.9, "lambda": 0.97, "clip": 0.3, "sgd_iter": 5}


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean = nn.Sequential(nn.Linear(3, 64), nn.Tanh(), nn.Linear(64, 1))
        self.vf = nn.Sequential(nn.Linear(3, 64), nn.Tanh(), nn.Linear(64, 1), nn.Flatten(0))
        self.log_std = nn.Parameter(torch.full((1,), 0.3))

    def dist(self, obs):
        return torch.distributions.Independent(
            torch.distributions.Normal(self.mean(obs), self.log_std.exp()), 1
        )


@torch.no_grad()
def postprocess(model, fragment, final_obs, terminal):
    obs, actions, logp, rewards = (torch.tensor(np.array(c), dtype=torch.float32) for c in zip(*fragment))
    values = model.vf(obs)
    last_r = torch.zeros(1) if terminal else model.vf(torch.tensor(final_obs)[None])
    deltas = rewards + config["gamma"] * torch.cat([values[1:], last_r]) - values
    adv = deltas.clone()
    for t in range(len(adv) - 2, -1, -1):
        adv[t] += config["gamma"] * config["lambda"] * adv[t + 1]
    return {"obs": obs, "actions": actions, "logp": logp, "adv": adv, "targets": adv + values}


def sample(envs, model):
    obs, _ = envs.reset(seed=21)
    resetting = np.zeros(envs.num_envs, dtype=bool)
    while True:
        closed, fragments = [], [[] for _ in range(envs.num_envs)]
        for _ in range(config["length"]):
            with torch.no_grad():
                dist = model.dist(torch.tensor(obs))
                action = dist.sample()
                logp = dist.log_prob(action)
            torque = action.clamp(-2, 2).numpy()
            new_obs, reward, terminated, truncated, _ = envs.step(torque)
            for i in np.flatnonzero(~resetting):
                fragments[i].append((obs[i], action[i].numpy(), logp[i].item(), reward[i]))
                if terminated[i] or truncated[i]:
                    closed.append(postprocess(model, fragments[i], new_obs[i], terminated[i]))
                    fragments[i] = []
            obs, resetting = new_obs, terminated | truncated
        closed += [postprocess(model, f, obs[i], False) for i, f in enumerate(fragments) if f]
        yield {key: torch.cat([part[key] for part in closed]) for key in closed[0]}


def train():
    torch.manual_seed(21)
    model = Model()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    envs = gym.make_vec("Pendulum-v1", config["workers"], vectorization_mode="sync")
    for iteration, batch in zip(range(400), sample(envs, model)):
        batch["adv"] = (batch["adv"] - batch["adv"].mean()) / batch["adv"].std().clamp_min(1e-4)
        for _ in range(config["sgd_iter"]):
            for index in torch.randperm(len(batch["obs"])).tensor_split(6):
                mb = {key: column[index] for key, column in batch.items()}
                ratio = torch.exp(model.dist(mb["obs"]).log_prob(mb["actions"]) - mb["logp"])
                clipped = torch.clip(ratio, 1 - config["clip"], 1 + config["clip"])
                policy_loss = torch.max(-mb["adv"] * ratio, -mb["adv"] * clipped).mean()
                vf_loss = (model.vf(mb["obs"]) - mb["targets"]).pow(2).mean()
                (policy_loss + 0.5 * vf_loss).backward()
                optimizer.step()
                optimizer.zero_grad()
        print({"iteration": iteration, "vf_loss": vf_loss.item()})


if __name__ == "__main__":
    train()
