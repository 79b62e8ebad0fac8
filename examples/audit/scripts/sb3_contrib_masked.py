"""`MaskablePPO`"""

import gymnasium
import numpy as np
from gymnasium.envs.classic_control import AcrobotEnv
from sb3_contrib import MaskablePPO


class Masked(AcrobotEnv):
    def action_masks(self):
        return np.array([True, self.state[0] > 0, True])


MaskablePPO("MlpPolicy", gymnasium.wrappers.TimeLimit(Masked(), 500), n_steps=512).learn(100_000)
