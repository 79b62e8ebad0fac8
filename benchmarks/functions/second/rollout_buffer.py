"""A rollout buffer that fills in its own advantages and returns."""

import numpy as np


class RolloutBuffer:
    def __init__(self, rewards, values, dones, gamma=0.99, lam=0.95):
        self.rewards = np.asarray(rewards, dtype=np.float64)
        self.values = np.asarray(values, dtype=np.float64)
        self.dones = np.asarray(dones, dtype=np.float64)
        self.gamma = gamma
        self.lam = lam
        self.size = len(self.rewards)

    def _value_after(self, step, last_value):
        if step == self.size - 1:
            return last_value
        return self.values[step + 1]

    def finish(self, last_value):
        self.advantages = np.zeros_like(self.rewards)
        running = 0.0
        for step in reversed(range(self.size)):
            not_done = 1.0 - self.dones[step]
            upcoming = self._value_after(step, last_value)
            delta = self.rewards[step] + self.gamma * upcoming * not_done - self.values[step]
            running = delta + self.gamma * self.lam * not_done * running
            self.advantages[step] = running
        self.returns = self.advantages + self.values


def run_buffer(rewards, values, dones, last_value, gamma, gae_lambda):
    buffer = RolloutBuffer(rewards, values, dones, gamma, gae_lambda)
    buffer.finish(last_value)
    return buffer.advantages, buffer.returns
