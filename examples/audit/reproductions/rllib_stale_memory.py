"""RLlib: a recurrent critic starts its sequences from the memory of an untrained network

With `use_lstm` and without `vf_share_layers`, the env runner runs the critic's LSTM too and records its
states. PPO sends it only the weights needed for acting, so that LSTM keeps its first weights. The learner
then starts each sequence from those states, unless it is an episode's first. Values, targets and advantages
are affected; the ratio is not. The oracle has no name for this. `vf_share_layers=True` avoids it: that is
the default of `DefaultModelConfig`, but not of a `model_config` given as a dict.
"""

import numpy as np
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

config = PPOConfig().environment("CartPole-v1").training(lr=0.01).debugging(seed=0)
config.rl_module(model_config={"use_lstm": True, "max_seq_len": 4, "lstm_cell_size": 8})
runner = SingleAgentEnvRunner(config=config)
learner = config.build_learner(spaces=runner.get_spaces())
runner.set_state(learner.get_state(components="rl_module"))  # both begin with the same weights
learner.update(episodes=runner.sample(num_timesteps=32))
runner.set_state(learner.get_state(components="rl_module", inference_only=True))  # as PPO.training_step
acting, learning = runner.module.get_state(), learner.module["default_policy"].get_state()
for network in ("actor", "critic"):
    name = f"encoder.{network}_encoder.lstm.weight_hh_l0"
    is_current = np.array_equal(acting[name], learning[name])
    print(f"the runner's {network} LSTM is up to date: {is_current}")
    assert is_current == (network == "actor")
