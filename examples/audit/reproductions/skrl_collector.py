"""skrl: three faults of the collector at an episode's end

- With `time_limit_bootstrap`, the bootstrap is added wherever `truncated` is set, even beside a termination.
- It is taken from the observation that `step` returns. That is the final one for a single environment and
  under next-step autoreset. Under same-step autoreset it is the next episode's first.
- Under next-step autoreset, Gymnasium's default, the filler step after each episode is stored and trained on,
  with or without the option.
"""

import gymnasium
import numpy as np
from skrl.agents.torch.ppo import PPO
from skrl.envs.wrappers.torch import wrap_env
from skrl.memories.torch import RandomMemory
from skrl.trainers.torch import SequentialTrainer
from skrl.utils.model_instantiators.torch import categorical_model, deterministic_model


class OneStep(gymnasium.Env):
    """Goes from observation 2 to 6, pays nothing, and hits its time limit."""

    observation_space, action_space = gymnasium.spaces.Box(0, 9), gymnasium.spaces.Discrete(2)

    def __init__(self, terminates):
        self.terminates = terminates

    def reset(self, **ignored):
        return np.float32([2]), {}

    def step(self, action):
        return np.float32([6]), 0.0, self.terminates, True, {}


def collect(autoreset, terminates):
    env = gymnasium.vector.SyncVectorEnv([lambda: OneStep(terminates)] * 2, autoreset_mode=autoreset)
    env = wrap_env(env, "gymnasium", verbose=False)
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space, "device": "cpu"}
    network = [{"name": "net", "input": "OBSERVATIONS", "layers": [], "activations": []}]
    models = {"policy": categorical_model(**spaces, network=network, output="ACTIONS")}
    models["value"] = deterministic_model(**spaces, network=network, output="ONE")
    models["value"].compute = lambda inputs, role: (inputs["observations"], {})  # a value is its observation
    for model in models.values():
        model.init_state_dict()
    settings = {"rollouts": 2, "discount_factor": 0.5, "time_limit_bootstrap": True}
    settings["experiment"] = {"write_interval": 0, "checkpoint_interval": 0}
    memory = RandomMemory(memory_size=2, num_envs=2, device="cpu")
    agent = PPO(models=models, memory=memory, cfg=settings, **spaces)
    quiet = {"headless": True, "disable_progressbar": True, "close_environment_at_exit": False}
    SequentialTrainer(env=env, agents=agent, cfg={"timesteps": 2, **quiet}).train()
    trained = memory.tensors_view["observations"][memory.sampling_indexes]
    return memory.tensors["returns"][0, 0].item(), sorted(trained.flatten().tolist())


both, reset, rows = collect("NextStep", True)[0], collect("SameStep", False)[0], collect("NextStep", False)[1]
print(f"terminated and truncated: return {both}, not 0")
print(f"truncated, same-step autoreset: return {reset}, not 0.5 * 6")
print(f"next-step autoreset: trained on observations {rows}, though no action is taken at 6")
assert (both, reset, rows) == (3, 1, [2, 2, 6, 6])
