"""PPO for CartPole with all that costs time left out, to measure what refppo pays for having it.

Steps go into [T, N] arrays. There are no episodes, checks of input, diagnostics, masks, memory, reward
signals or normalisers. The networks, the objective, the clipping of gradients and Adam are refppo's.
"""

import numpy as np
import torch

from refppo import Config
from refppo.core import losses
from refppo.core.policy import network


class Bare:
    def __init__(self, make, config: Config):
        torch.set_num_threads(1)
        torch.manual_seed(config.seed)
        self.config, self.generator = config, np.random.default_rng(config.seed)
        self.environments = [make() for _ in range(config.num_envs)]
        seeds = self.generator.integers(2**31, size=config.num_envs).tolist()
        self.current = np.array([each.reset(seed=seed)[0] for each, seed in zip(self.environments, seeds)])
        sizes = [self.current.shape[1], *config.hidden_sizes]
        self.choices = self.environments[0].action_space.n
        self.actor, self.critic = network(sizes, self.choices, gain=0.01), network(sizes, 1, gain=1)
        self.parameters = [*self.actor.parameters(), *self.critic.parameters()]
        self.optimizer = torch.optim.Adam(
            self.parameters, config.learning_rate, eps=config.adam_epsilon, fused=True
        )

    def step(self):
        with torch.no_grad():
            table = self.collect()
        self.learn(*table)

    def collect(self):
        config, current = self.config, self.current
        grid = config.rollout_steps, config.num_envs
        observations, successors = np.empty((2, *grid, current.shape[1]), np.float32)
        rewards, terminated, truncated = np.empty((3, *grid), np.float32)
        actions, noise = np.empty(grid, np.int64), self.generator.gumbel(size=(*grid, self.choices))
        for t in range(config.rollout_steps):
            observations[t] = current
            actions[t] = (self.actor(torch.from_numpy(current)).numpy() + noise[t]).argmax(axis=1)
            outcomes = [each.step(action) for each, action in zip(self.environments, actions[t].tolist())]
            current[:], rewards[t], terminated[t], truncated[t], _ = zip(*outcomes)
            successors[t] = current
            for number in np.flatnonzero(terminated[t] + truncated[t]):
                current[number] = self.environments[number].reset()[0]

        values, next_values = self.critic(torch.from_numpy(np.stack([observations, successors])))[..., 0]
        advantages = rewards + config.gamma * (1 - terminated) * next_values.numpy() - values.numpy()
        carried = config.gamma * config.gae_lambda * (1 - terminated) * (1 - truncated)
        for t in reversed(range(config.rollout_steps - 1)):
            advantages[t] += carried[t] * advantages[t + 1]
        observations, actions, advantages = (
            torch.from_numpy(each).flatten(0, 1) for each in (observations, actions, advantages)
        )
        returns = advantages + values.flatten()
        return (
            observations,
            actions,
            self.log_probs(observations, actions),
            losses.standardize(advantages),
            returns,
        )

    def log_probs(self, observations, actions):
        return self.actor(observations).log_softmax(dim=1).gather(1, actions[:, None])[:, 0]

    def learn(self, *table):
        config = self.config
        for _ in range(config.epochs):
            order = torch.from_numpy(self.generator.permutation(len(table[0])))
            minibatches = zip(*(column[order].split(config.minibatch_size) for column in table))
            for observations, actions, old_log_probs, advantages, returns in minibatches:
                log_probs = self.log_probs(observations, actions)
                policy_loss = losses.policy_loss(log_probs, old_log_probs, advantages, config.clip_range)
                value_loss = losses.value_loss(self.critic(observations)[:, 0], None, returns, None)
                self.optimizer.zero_grad()
                (policy_loss + config.value_coef * value_loss).backward()
                torch.nn.utils.clip_grad_norm_(self.parameters, config.max_grad_norm)
                self.optimizer.step()
