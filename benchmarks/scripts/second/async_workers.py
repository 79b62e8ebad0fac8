"""An engineer's job: a frozen dataclass, asynchronous next-step workers, filler rows dropped by a mask."""

from dataclasses import dataclass
from functools import partial

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical


@dataclass(frozen=True)
class Job:
    workers: int = 2
    horizon: int = 192
    updates: int = 400
    gamma: float = 0.98
    lam: float = 0.9
    eps: float = 0.2
    lr: float = 7e-4
    seed: int = 11


def tower(outputs):
    return nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs))


def run(job, envs):
    torch.manual_seed(job.seed)
    nets = nn.ModuleDict({"pi": tower(2), "vf": tower(1)})
    opt = torch.optim.Adam(nets.parameters(), lr=job.lr, eps=1e-5)
    decay = torch.optim.lr_scheduler.LinearLR(opt, 1.0, 0.05, job.updates)
    obs, _ = envs.reset(seed=job.seed)
    resetting = np.zeros(job.workers, dtype=bool)
    for update in range(job.updates):
        frames, rows = [obs], []
        for _ in range(job.horizon):
            with torch.no_grad():
                dist = Categorical(logits=nets["pi"](torch.tensor(obs)))
                act = dist.sample()
            obs, rew, term, trunc, _ = envs.step(act.numpy())
            frames.append(obs)
            rows.append((act.numpy(), dist.log_prob(act).numpy(), np.float32(rew), term, trunc, ~resetting))
            resetting = term | trunc
        acts, logps, rews, terms, truncs, real = (torch.tensor(np.stack(col)) for col in zip(*rows))
        states = torch.tensor(np.stack(frames))
        with torch.no_grad():
            values = nets["vf"](states).squeeze(-1)
        # With next-step autoreset, the frame after an episode's last step is its final observation.
        deltas = rews + job.gamma * values[1:] * ~terms - values[:-1]
        carry = job.gamma * job.lam * ~(terms | truncs)
        advs = deltas.clone()
        for t in range(job.horizon - 2, -1, -1):
            advs[t] += carry[t] * advs[t + 1]
        targets = advs + values[:-1]
        s, a, logp_old, adv, target = (x[real] for x in (states[:-1], acts, logps, advs, targets))
        adv = (adv - adv.mean()) / (adv.std() + 1e-8)
        for _ in range(4):
            for ix in torch.randperm(len(s)).tensor_split(4):
                dist = Categorical(logits=nets["pi"](s[ix]))
                ratio = (dist.log_prob(a[ix]) - logp_old[ix]).exp()
                gain = torch.minimum(ratio * adv[ix], ratio.clip(1 - job.eps, 1 + job.eps) * adv[ix])
                vf_loss = (nets["vf"](s[ix]).squeeze(-1) - target[ix]).square().mean()
                loss = -gain.mean() + 0.25 * vf_loss - 0.01 * dist.entropy().mean()
                opt.zero_grad(set_to_none=True)
                loss.backward()
                nn.utils.clip_grad_norm_(nets.parameters(), 0.5)
                opt.step()
        decay.step()
        print(f"update={update} episodes={int((terms | truncs).sum())} vf_loss={vf_loss.item():.3f}")


if __name__ == "__main__":
    settings = Job()
    pool = gym.vector.AsyncVectorEnv([partial(gym.make, "CartPole-v1")] * settings.workers)
    try:
        run(settings, pool)
    finally:
        pool.close()
