"""A trainer in one script has no function to hand to the oracle. Three added lines dump a rollout instead.

python examples/audit/single_script.py
refppo check rollout.npz
"""

import gymnasium
import numpy as np
import torch
from torch.distributions import Categorical

STEPS, ENVIRONMENTS, UPDATES, GAMMA, GAE_LAMBDA = 64, 4, 6, 0.9, 0.8

torch.manual_seed(0)
envs = [gymnasium.make("CartPole-v1", max_episode_steps=20) for _ in range(ENVIRONMENTS)]
current = [env.reset(seed=number)[0] for number, env in enumerate(envs)]
actor, critic = torch.nn.Linear(4, 2), torch.nn.Linear(4, 1)
optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=0.03)

for update in range(UPDATES):
    observations, successors = torch.zeros(2, STEPS, ENVIRONMENTS, 4)
    actions, rewards, terminated, truncated, advantages = torch.zeros(5, STEPS, ENVIRONMENTS)
    with torch.no_grad():
        for t in range(STEPS):
            observations[t] = torch.tensor(np.array(current))
            actions[t] = Categorical(logits=actor(observations[t])).sample()
            for n, env in enumerate(envs):
                successor, rewards[t, n], terminated[t, n], truncated[t, n], _ = env.step(int(actions[t, n]))
                successors[t, n] = torch.tensor(successor)
                current[n] = env.reset()[0] if terminated[t, n] or truncated[t, n] else successor
        old_log_probs = Categorical(logits=actor(observations)).log_prob(actions)
        values, next_values, carried = critic(observations)[..., 0], critic(successors)[..., 0], 0
        for t in reversed(range(STEPS)):
            delta = rewards[t] + GAMMA * (1 - terminated[t]) * next_values[t] - values[t]
            goes_on = (1 - terminated[t]) * (1 - truncated[t])
            advantages[t] = carried = delta + GAMMA * GAE_LAMBDA * goes_on * carried
        returns = advantages + values

    # The three lines. They wait for a critic that has learnt something, since a flat one hides faults.
    if update == 5:
        saved = ["rewards", "values", "next_values", "terminated", "truncated", "advantages", "returns"]
        np.savez("rollout.npz", gamma=GAMMA, gae_lambda=GAE_LAMBDA, **{key: globals()[key] for key in saved})

    for _ in range(4):
        ratios = (Categorical(logits=actor(observations)).log_prob(actions) - old_log_probs).exp()
        gain = torch.minimum(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages)
        optimizer.zero_grad()
        ((critic(observations)[..., 0] - returns).square() - gain).mean().backward()
        optimizer.step()
