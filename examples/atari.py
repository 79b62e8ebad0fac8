"""Atari with the usual wrappers. They clip rewards and end an episode at each lost life, and yet the returns
that refppo reports are whole games' scores, because a recorder sits beneath them.

pip install ale-py opencv-python-headless stable-baselines3
refppo train --config examples/atari.yaml
"""

import ale_py
import gymnasium
import numpy as np
from gymnasium.wrappers import FrameStackObservation, RecordEpisodeStatistics, TransformObservation
from stable_baselines3.common.atari_wrappers import AtariWrapper
from torch import nn

gymnasium.register_envs(ale_py)


def make(game="SpaceInvaders", render_mode=None):
    """Observations are the last four frames, [4, 84, 84], in bytes."""
    environment = RecordEpisodeStatistics(gymnasium.make(f"{game}NoFrameskip-v4", render_mode=render_mode))
    # No-ops at the start, four frames a step, lives as episodes, small grey frames and clipped rewards.
    environment = AtariWrapper(environment)
    frame = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8)
    return FrameStackObservation(TransformObservation(environment, np.squeeze, frame), 4)


class Encoder(nn.Sequential):
    """The network of Mnih et al. 2015."""

    def __init__(self, observation_space):
        super().__init__(
            *(nn.Conv2d(observation_space.shape[0], 32, 8, stride=4), nn.ReLU()),
            *(nn.Conv2d(32, 64, 4, stride=2), nn.ReLU()),
            *(nn.Conv2d(64, 64, 3), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(64 * 7 * 7, 512), nn.ReLU()),
        )

    def forward(self, frames):
        return super().forward(frames / 255)
