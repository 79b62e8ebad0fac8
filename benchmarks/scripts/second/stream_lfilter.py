"""A signal-processing blog post: an endless stream of steps, GAE by lfilter, a clip in log space, NAdam."""

import math
from collections import namedtuple
from itertools import islice, pairwise

import gymnasium as gym
import numpy as np
import torch
from scipy.signal import lfilter
from torch import nn

GAMMA, LAM, EPS = 0.985, 0.94, 0.2
Step = namedtuple("Step", "obs act logp rew nxt goal last")


def mlp(width):
    return nn.Sequential(nn.Linear(2, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, width))


def features(obs):
    return (obs + np.float32([0.3, 0.0])) / np.float32([0.9, 0.07])


def stream(env, pi):
    obs = features(env.reset(seed=17)[0])
    while True:
        with torch.no_grad():
            dist = torch.distributions.Categorical(logits=pi(torch.from_numpy(obs)))
            act = dist.sample()
            logp = dist.log_prob(act).item()
        raw, rew, goal, late, _ = env.step(act.item())
        nxt = features(raw)
        yield Step(obs, act.item(), np.float32(logp), rew, nxt, goal, goal or late)
        obs = features(env.reset()[0]) if goal or late else nxt


def smooth(signal, pole):
    """Run a one-pole filter backwards in time."""
    return lfilter([1.0], [1.0, -pole], signal[::-1])[::-1]


def annotate(steps, vf):
    with torch.no_grad():
        v, v_next = (vf(torch.from_numpy(x)).numpy().ravel() for x in (steps.obs, steps.nxt))
    residual = steps.rew + GAMMA * v_next * ~steps.goal - v
    edges = sorted({0, len(v), *(np.flatnonzero(steps.last) + 1)})
    adv = np.concatenate([smooth(residual[a:b], GAMMA * LAM) for a, b in pairwise(edges)])
    target = adv + v
    adv = (adv - adv.mean()) / (adv.std() + 1e-8)
    return torch.tensor(adv).float(), torch.tensor(target).float()


def batches(tensors, epochs):
    for _ in range(epochs):
        for rows in torch.randperm(len(tensors[0])).split(100):
            yield [x[rows] for x in tensors]


def descend(optimiser, net, loss):
    optimiser.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(net.parameters(), 0.8)
    optimiser.step()


def main():
    torch.manual_seed(17)
    pi, vf = mlp(3), mlp(1)
    pi_opt, vf_opt = torch.optim.NAdam(pi.parameters(), 1e-3), torch.optim.NAdam(vf.parameters(), 2e-3)
    source = stream(gym.make("MountainCar-v0"), pi)
    for block in range(400):
        steps = Step(*map(np.array, zip(*islice(source, 500))))
        advantages, targets = annotate(steps, vf)
        seen = [torch.from_numpy(x) for x in (steps.obs, steps.act, steps.logp)]
        bonus = 0.02 * 0.99**block
        for obs, act, old, adv in batches([*seen, advantages], epochs=4):
            dist = torch.distributions.Categorical(logits=pi(obs))
            shift = dist.log_prob(act) - old
            limited = shift.clamp(math.log(1 - EPS), math.log(1 + EPS))
            gain = torch.minimum(shift.exp() * adv, limited.exp() * adv)
            descend(pi_opt, pi, -(gain + bonus * dist.entropy()).mean())
        for obs, target in batches([seen[0], targets], epochs=6):
            descend(vf_opt, vf, (vf(obs).squeeze(1) - target).square().mean())
        print(f"block {block}: reached the flag {steps.goal.sum()} times")


if __name__ == "__main__":
    main()
