"""A flat notebook export: one environment, Python lists, GAE in NumPy, two networks and two optimisers."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

gamma = 0.98
lam = 0.92
eps = 0.2
horizon = 512

torch.manual_seed(0)
rng = np.random.default_rng(0)
env = gym.make("CartPole-v1")
actor = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 2))
critic = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 1))
actor_opt = torch.optim.Adam(actor.parameters(), lr=3e-4)
critic_opt = torch.optim.Adam(critic.parameters(), lr=1e-3)

state, _ = env.reset(seed=0)
score, scores = 0.0, []
for iteration in range(300):
    states, next_states, actions, log_probs, rewards, terminals, ends = [], [], [], [], [], [], []
    for _ in range(horizon):
        with torch.no_grad():
            dist = Categorical(logits=actor(torch.tensor(state)))
            action = dist.sample()
        next_state, reward, terminated, truncated, _ = env.step(action.item())
        states.append(state)
        next_states.append(next_state)
        actions.append(action.item())
        log_probs.append(dist.log_prob(action).item())
        rewards.append(reward)
        terminals.append(terminated)
        ends.append(terminated or truncated)
        score += reward
        state = next_state
        if terminated or truncated:
            scores.append(score)
            score = 0.0
            state, _ = env.reset()

    x = torch.tensor(np.array(states))
    with torch.no_grad():
        values = critic(x).numpy().ravel()
        next_values = critic(torch.tensor(np.array(next_states))).numpy().ravel()
    deltas = np.array(rewards) + gamma * next_values * (1 - np.array(terminals)) - values
    advantages = np.zeros(horizon)
    running = 0.0
    for t in reversed(range(horizon)):
        running = deltas[t] + gamma * lam * (1 - ends[t]) * running
        advantages[t] = running

    targets = torch.tensor(advantages + values, dtype=torch.float32)
    adv = torch.tensor((advantages - advantages.mean()) / (advantages.std() + 1e-8), dtype=torch.float32)
    taken = torch.tensor(actions)
    old_log_probs = torch.tensor(log_probs)

    for _ in range(4):
        for idx in np.array_split(rng.permutation(horizon), 4):
            dist = Categorical(logits=actor(x[idx]))
            ratio = torch.exp(dist.log_prob(taken[idx]) - old_log_probs[idx])
            surr1 = ratio * adv[idx]
            surr2 = torch.clamp(ratio, 1 - eps, 1 + eps) * adv[idx]
            actor_loss = -torch.min(surr1, surr2).mean() - 0.01 * dist.entropy().mean()
            actor_opt.zero_grad()
            actor_loss.backward()
            actor_opt.step()

            critic_loss = ((critic(x[idx]).squeeze(-1) - targets[idx]) ** 2).mean()
            critic_opt.zero_grad()
            critic_loss.backward()
            critic_opt.step()

    print(iteration, np.mean(scores[-10:]))
