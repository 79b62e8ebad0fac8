"""Tianshou: a minibatch of one sample turns the weights to NaN

With `advantage_normalization`, the default, a lone advantage is divided by a sample deviation that is NaN.
This is hard to meet: a leftover joins the last full minibatch, so it takes a `batch_size` of 1 or a buffer
that holds one step.
"""

import gymnasium
import torch
from tianshou.algorithm import PPO
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, ReplayBuffer
from tianshou.utils.net.common import Net
from tianshou.utils.net.discrete import DiscreteActor, DiscreteCritic
from tianshou.utils.torch_utils import policy_within_training_step

for steps in (2, 1):
    env, body = gymnasium.make("CartPole-v1"), Net(state_shape=4, hidden_sizes=[4])
    policy = DiscreteActorPolicy(
        actor=DiscreteActor(preprocess_net=body, action_shape=2), action_space=env.action_space
    )
    algorithm = PPO(policy=policy, critic=DiscreteCritic(preprocess_net=body), optim=AdamOptimizerFactory())
    collector = Collector(algorithm, env, ReplayBuffer(8))
    collector.collect(n_step=steps, reset_before_collect=True)
    with policy_within_training_step(policy):
        algorithm.update(collector.buffer, batch_size=64, repeat=1)
    spoiled = any(torch.isnan(weight).any() for weight in policy.parameters())
    print(f"samples {steps}: NaN weights {spoiled}")
    assert spoiled == (steps == 1)
