"""`OnPolicyRunner`"""

import gymnasium
import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict


class Pendulums(VecEnv):
    """rsl_rl takes environments that reset at once, and report their time limits apart."""

    num_envs, num_actions, max_episode_length, device, cfg = 16, 1, 200, "cpu", None

    def __init__(self):
        options = {"autoreset_mode": "SameStep"}
        self.envs = gymnasium.make_vec("Pendulum-v1", self.num_envs, "sync", vector_kwargs=options)
        self.observations, _ = self.envs.reset(seed=0)

    def get_observations(self):
        return TensorDict({"policy": torch.tensor(self.observations)}, [self.num_envs])

    def step(self, actions):
        self.observations, rewards, terminated, truncated, _ = self.envs.step(actions.numpy())
        extras = {"time_outs": torch.tensor(truncated & ~terminated)}
        return (
            self.get_observations(),
            torch.tensor(rewards).float(),
            torch.tensor(terminated | truncated),
            extras,
        )


network = {"class_name": "MLPModel", "hidden_dims": [64, 64], "obs_normalization": True}
settings = {
    "num_steps_per_env": 24,
    "save_interval": 50,
    "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
    "algorithm": {"class_name": "PPO"},
    "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
    "critic": network,
}
OnPolicyRunner(Pendulums(), settings).learn(100)
