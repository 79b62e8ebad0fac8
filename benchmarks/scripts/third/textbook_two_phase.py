"""A textbook chapter: discounted returns, a policy phase that stops on the KL, then a value phase."""

import logging

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.utils.data import BatchSampler, SubsetRandomSampler

GAMMA = 0.985
EPSILON = 0.18
STEPS = 600
KL_LIMIT = 0.03

logging.basicConfig(level=logging.INFO, format="%(message)s")
torch.manual_seed(13)
policy = nn.Sequential(nn.Linear(4, 32), nn.LeakyReLU(), nn.Linear(32, 2), nn.LogSoftmax(dim=-1))
value_fn = nn.Sequential(nn.Linear(4, 64), nn.LeakyReLU(), nn.Linear(64, 1))
policy_opt = torch.optim.Adam(policy.parameters(), lr=3e-3)
value_opt = torch.optim.SGD(value_fn.parameters(), lr=1e-3, momentum=0.9)


def minibatches():
    return BatchSampler(SubsetRandomSampler(range(STEPS)), 128, drop_last=False)


@torch.no_grad()
def gather_experience(env, state):
    states, actions = torch.empty(STEPS, 4), torch.empty(STEPS, dtype=torch.long)
    rewards, returns, tails = np.empty(STEPS), torch.empty(STEPS), {}
    for t in range(STEPS):
        states[t] = torch.tensor(state)
        actions[t] = torch.distributions.Categorical(logits=policy(states[t])).sample()
        state, rewards[t], terminated, truncated, _ = env.step(actions[t].item())
        if terminated:
            tails[t] = 0.0
        elif truncated or t == STEPS - 1:
            tails[t] = value_fn(torch.tensor(state)).item()
        if terminated or truncated:
            state, _ = env.reset()
    g = 0.0
    for t in reversed(range(STEPS)):
        g = rewards[t] + GAMMA * tails.get(t, g)
        returns[t] = g
    return states, actions, returns, state


def log_prob(states, actions):
    return -nn.functional.nll_loss(policy(states), actions, reduction="none")


def improve_policy(states, actions, advantages):
    old = log_prob(states, actions).detach()
    for _ in range(6):
        for batch in minibatches():
            ratio, a = (log_prob(states[batch], actions[batch]) - old[batch]).exp(), advantages[batch]
            gain = ratio.clamp(max=1 + EPSILON) * a.relu() - ratio.clamp(min=1 - EPSILON) * (-a).relu()
            policy_opt.zero_grad()
            (-gain.mean()).backward()
            policy_opt.step()
        with torch.no_grad():
            shift = log_prob(states, actions) - old
        if (shift.expm1() - shift).mean() > KL_LIMIT:
            break


def fit_values(states, returns):
    for _ in range(8):
        for batch in minibatches():
            value_opt.zero_grad()
            (value_fn(states[batch]).squeeze(1) - returns[batch]).pow(2).mean().backward()
            value_opt.step()


env = gym.make("CartPole-v1", max_episode_steps=200)
state, _ = env.reset(seed=13)
for k in range(300):
    states, actions, returns, state = gather_experience(env, state)
    advantages = returns - value_fn(states).squeeze(1).detach()
    improve_policy(states, actions, (advantages - advantages.mean()) / (advantages.std() + 1e-8))
    fit_values(states, returns)
    logging.info("iteration %d, mean return-to-go %.2f", k, returns.mean())
