"""A short PPO with two common bugs. `refppo check examples/train.py` names them."""

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

env = gym.make("CartPole-v1")
actor = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 2))
critic = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 1), nn.Flatten(-2))
optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=1e-3)
observation, _ = env.reset(seed=0)
torch.manual_seed(0)

for _update in range(200):
    steps = []
    with torch.no_grad():
        for _step in range(256):
            policy = Categorical(logits=actor(torch.tensor(observation)))
            action = policy.sample()
            following, reward, terminated, truncated, _ = env.step(action.item())
            done = terminated or truncated
            steps.append((observation, action, policy.log_prob(action), reward, done, following))
            observation = env.reset()[0] if done else following
        observations, actions, old_log_probs, rewards, dones, followings = torch.utils.data.default_collate(
            steps
        )
        values = critic(observations)
        deltas = rewards.float() + 0.99 * critic(followings) * ~dones - values
        advantages = deltas.clone()
        for t in reversed(range(len(steps) - 1)):
            advantages[t] += 0.99 * 0.95 * advantages[t + 1] * ~dones[t]
        returns = advantages + values

    for _epoch in range(4):
        for rows in torch.randperm(len(steps)).split(64):
            policy = Categorical(logits=actor(observations[rows]))
            ratios = (policy.log_prob(actions[rows]) - old_log_probs[rows]).exp()
            gains = torch.min(ratios * advantages[rows], ratios.clamp(0.8, 1.2) * advantages[rows])
            errors = critic(observations[rows]) - returns[rows]
            loss = -gains.mean() + 0.5 * errors.square().mean() + 0.01 * policy.entropy().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
