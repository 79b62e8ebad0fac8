"""Learn from pixels with a small CNN as the encoder: move a paddle under a falling ball.

refppo train --config examples/pixels.yaml
"""

import gymnasium
import numpy as np
from torch import nn

SIZE = 7


class Catch(gymnasium.Env):
    """The reward is 1 for a catch and -1 for a miss. The picture has its channel first, as torch wants."""

    observation_space = gymnasium.spaces.Box(0, 1, (1, SIZE, SIZE))
    action_space = gymnasium.spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.column, self.paddle = 0, self.np_random.integers(SIZE), SIZE // 2
        return self.picture(), {}

    def step(self, action):
        self.row, self.paddle = self.row + 1, min(max(self.paddle + action, 0), SIZE - 1)
        landed = self.row == SIZE - 1
        reward = landed * (1 if self.paddle == self.column else -1)
        return self.picture(), reward, landed, False, {}

    def picture(self):
        pixels = np.zeros(self.observation_space.shape, np.float32)
        pixels[0, self.row, self.column] = pixels[0, -1, self.paddle] = 1
        return pixels


def encoder(observation_space):
    """It gets a batch of observations in their own shape. refppo flattens what it returns."""
    return nn.Sequential(nn.Conv2d(observation_space.shape[0], 8, kernel_size=3, stride=2), nn.ReLU())
