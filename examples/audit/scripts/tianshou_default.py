"""`PPO` with return scaling"""

import gymnasium
from tianshou.algorithm import PPO
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OnPolicyTrainerParams
from tianshou.utils.net.common import Net
from tianshou.utils.net.discrete import DiscreteActor, DiscreteCritic

envs = DummyVectorEnv([lambda: gymnasium.make("CartPole-v1")] * 4)
trunk = Net(state_shape=(4,), hidden_sizes=[64, 64])
actor = DiscreteActor(preprocess_net=trunk, action_shape=2, softmax_output=False)
algorithm = PPO(
    policy=DiscreteActorPolicy(actor=actor, action_space=envs.action_space[0]),
    critic=DiscreteCritic(preprocess_net=trunk),
    optim=AdamOptimizerFactory(lr=3e-4),
    return_scaling=True,
)
collector = Collector(algorithm, envs, VectorReplayBuffer(1024, len(envs)))
sizes = {"collection_step_num_env_steps": 512, "batch_size": 64, "update_step_num_repetitions": 4}
algorithm.run_training(OnPolicyTrainerParams(training_collector=collector, **sizes))
