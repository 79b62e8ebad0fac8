"""`PPO` with its defaults"""

import gymnasium
from skrl.agents.torch.ppo import PPO
from skrl.envs.wrappers.torch import wrap_env
from skrl.memories.torch import RandomMemory
from skrl.trainers.torch import SequentialTrainer
from skrl.utils.model_instantiators.torch import categorical_model, deterministic_model

env = wrap_env(gymnasium.make("CartPole-v1"))
spaces = {"observation_space": env.observation_space, "action_space": env.action_space, "device": env.device}
network = [{"name": "net", "input": "OBSERVATIONS", "layers": [64, 64], "activations": "tanh"}]
models = {
    "policy": categorical_model(**spaces, network=network, output="ACTIONS"),
    "value": deterministic_model(**spaces, network=network, output="ONE"),
}
memory = RandomMemory(memory_size=256, num_envs=1, device=env.device)
agent = PPO(models=models, memory=memory, cfg={"rollouts": 256}, **spaces)
SequentialTrainer(env=env, agents=agent, cfg={"timesteps": 100_000, "headless": True}).train()
