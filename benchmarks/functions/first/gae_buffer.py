"""A rollout buffer that computes GAE from episode-start flags."""

import numpy as np


class RolloutBuffer:
    def __init__(self, rewards, values, episode_starts, gamma, gae_lambda):
        self.rewards = rewards
        self.values = values
        self.episode_starts = episode_starts.astype(np.float32)
        self.gamma = gamma
        self.gae_lambda = gae_lambda
        self.size = len(rewards)
        self.advantages = np.zeros_like(values)

    def successor(self, step, last_value, last_done):
        if step == self.size - 1:
            return last_value, 1.0 - last_done
        return self.values[step + 1], 1.0 - self.episode_starts[step + 1]

    def finish(self, last_value, last_done):
        running = 0.0
        for step in reversed(range(self.size)):
            next_value, alive = self.successor(step, last_value, last_done)
            delta = self.rewards[step] + self.gamma * next_value * alive - self.values[step]
            running = delta + self.gamma * self.gae_lambda * alive * running
            self.advantages[step] = running
        self.returns = self.advantages + self.values
        return self.advantages, self.returns


def adapter(rewards, values, episode_starts, last_value, last_done, gamma, gae_lambda):
    buffer = RolloutBuffer(rewards, values, episode_starts, gamma, gae_lambda)
    return buffer.finish(last_value, last_done)
