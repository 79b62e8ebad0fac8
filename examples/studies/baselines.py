"""Stable-Baselines3's DQN and TD3 as learners in a study. Their settings keep that library's names.

refppo study examples/studies/dqn.yaml
refppo study examples/studies/td3.yaml
"""

import numpy as np
import torch
from stable_baselines3 import DQN, TD3
from stable_baselines3.common.noise import NormalActionNoise


class Trained:
    def __init__(self, model, total_steps):
        torch.set_num_threads(1)  # as refppo does, so that times compare and workers do not crowd each other
        self.model = model.learn(total_steps)

    def act(self, observation, info):
        return self.model.predict(observation, deterministic=True)[0][()]


def dqn(make_environment, total_steps, seed, **settings):
    return Trained(DQN("MlpPolicy", make_environment(), seed=seed, device="cpu", **settings), total_steps)


def td3(make_environment, total_steps, seed, noise=0.1, **settings):
    environment = make_environment()
    zeros = np.zeros(environment.action_space.shape)
    settings |= {"action_noise": NormalActionNoise(zeros, zeros + noise), "seed": seed, "device": "cpu"}
    return Trained(TD3("MlpPolicy", environment, **settings), total_steps)
