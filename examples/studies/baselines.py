"""Stable-Baselines3's DQN and TD3 as learners in a study.

Each names the settings that it takes, so that a study can refuse a typo before anything runs.

refppo study examples/studies/dqn.yaml
refppo study examples/studies/td3.yaml
"""

import numpy as np
import torch
from stable_baselines3 import DQN, TD3
from stable_baselines3.common.noise import NormalActionNoise


class Trained:
    def __init__(self, algorithm, environment, total_steps, **settings):
        torch.set_num_threads(1)  # as refppo does, so that times compare and workers do not crowd each other
        network = {"net_arch": [64, 64]}
        self.model = algorithm("MlpPolicy", environment, device="cpu", policy_kwargs=network, **settings)
        self.model.learn(total_steps)

    def act(self, observation, info):
        action, _ = self.model.predict(observation, deterministic=True)
        return action[()]  # a discrete action comes as an array of no dimensions


def dqn(make_environment, total_steps, seed, learning_rate=1e-3, target_update_interval=250):
    settings = {"learning_rate": learning_rate, "target_update_interval": target_update_interval}
    return Trained(DQN, make_environment(), total_steps, seed=seed, **settings)


def td3(make_environment, total_steps, seed, learning_rate=1e-3, noise=0.1):
    environment = make_environment()
    zeros = np.zeros(environment.action_space.shape)
    settings = {"learning_rate": learning_rate, "action_noise": NormalActionNoise(zeros, zeros + noise)}
    return Trained(TD3, environment, total_steps, seed=seed, **settings)
