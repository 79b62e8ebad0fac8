"""Tianshou's PPO under the oracle.

It keeps no log-probabilities from acting, so there is no first ratio to check. Scaled returns are compared in
the units of the rewards.
"""

import numpy as np
import torch
from tianshou.algorithm import PPO, Algorithm
from tianshou.algorithm.modelfree.reinforce import ProbabilisticActorPolicy
from tianshou.algorithm.optim import TorchOptimizerFactory
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.utils import RunningMeanStd
from tianshou.utils.torch_utils import policy_within_training_step

from examples.audit.common import load, networks, rollouts, updates
from refppo import oracle


class Network(torch.nn.Module):
    """Tianshou passes NumPy arrays, and expects a state from an actor."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, observations, **acting):
        outputs = self.layer(torch.as_tensor(observations))
        return (outputs, None) if acting else outputs


class Watched(PPO):
    """Keeps the batch that reaches the losses, and may swap in other weights at that point."""

    def _update_with_batch(self, batch, batch_size, repeat):
        self.batch = batch
        load(self.weights, self.waiting)
        return super()._update_with_batch(batch, batch_size, repeat)

    def learn(self, buffer, minibatch_size, epochs, waiting):
        self.waiting = waiting
        with policy_within_training_step(self.policy):
            return self.update(buffer, minibatch_size, epochs)


def make(space, optimizer="SGD", learning_rate=0, **settings):
    actor, critic, weights = networks(space)
    policy = ProbabilisticActorPolicy(
        actor=Network(actor), dist_fn=actor.distribution, action_space=space, action_scaling=bool(space.shape)
    )
    factory = TorchOptimizerFactory(getattr(torch.optim, optimizer), lr=learning_rate)
    algorithm = Watched(policy=policy, critic=Network(critic), optim=factory, **settings)
    algorithm.weights = weights
    return algorithm


def fill(**columns):
    """A buffer from columns of [T, N]."""
    buffer = VectorReplayBuffer(columns["rew"].size, columns["rew"].shape[1])
    for step in Batch(columns):
        buffer.add(step)
    return buffer


def gae(rewards, values, next_values, terminated, truncated, gamma, gae_lambda):
    buffer = fill(
        obs=values, act=values, rew=rewards, terminated=terminated, truncated=truncated, obs_next=next_values
    )
    batch, indices = buffer.sample(0)
    results = Algorithm.compute_episodic_return(
        batch, buffer, indices, batch.obs_next, batch.obs, gamma, gae_lambda
    )
    returns, advantages = (result.reshape(rewards.T.shape).T for result in results)
    return advantages, returns


def moments(batches):
    running = RunningMeanStd()
    for batch in batches:
        running.update(batch)
    return running.mean, running.var


def minibatches(batch_size, minibatch_size):
    return [part.index for part in Batch(index=np.arange(batch_size)).split(minibatch_size, merge_last=True)]


def rollout(script, run, return_scaling=False):
    envs, discounts = DummyVectorEnv([script.make] * run.environments), run.discounts
    envs.seed(0)
    algorithm = make(envs.action_space[0], return_scaling=return_scaling, **discounts)
    size, episode_returns = run.steps * run.environments, []
    collector = Collector(algorithm, envs, VectorReplayBuffer(size, run.environments))
    collector.reset()
    for _ in range(2):
        collector.reset_buffer(keep_statistics=True)  # as its trainer does
        episode_returns += list(collector.collect(n_step=size).returns)
        # With return scaling, the critic and its targets are in this unit. It is 1 otherwise.
        unit = np.sqrt(algorithm.ret_rms.var)
        algorithm.learn(collector.buffer, size, 1, {})
        batch = algorithm.batch
        yield oracle.check_rollout(
            script,
            lambda episode, unit=unit: algorithm.critic(episode) * unit,
            observations=batch.obs,
            next_observations=batch.obs_next,
            actions=batch.act,
            rewards=batch.rew,
            terminated=batch.terminated,
            truncated=batch.truncated,
            values=batch.v_s * unit,
            advantages=batch.adv,
            returns=batch.returns * unit,
            episode_returns=episode_returns,
            **discounts,
        )


def update(case, **options):
    algorithm = make(
        case.environment.action_space,
        case.optimizer,
        case.learning_rate,
        eps_clip=case.clip_range,
        vf_coef=case.value_coef,
        ent_coef=case.entropy_coef,
        max_grad_norm=case.max_grad_norm,
        **options,
    )
    load(algorithm.weights, case.old_weights)
    ends = np.ones((1, case.batch_size), bool)  # episodes of one step, whose reward is the return
    steps = {"obs": case.observations[None], "act": case.actions[None], "rew": case.returns[None]}
    buffer = fill(**steps, obs_next=steps["obs"], terminated=ends, truncated=~ends)
    algorithm.learn(buffer, case.minibatch_size, case.epochs, case.weights)
    return {"weights": algorithm.weights}


def reports():
    yield "GAE", "`compute_episodic_return`", oracle.check_gae(gae)
    yield "running moments", "`RunningMeanStd`", oracle.check_running_moments(moments)
    yield "minibatches", "`Batch.split`", oracle.check_minibatches(minibatches)
    yield "rollout", "`Collector`, `PPO`", rollouts(rollout)
    yield "rollout", "with `return_scaling`", rollouts(rollout, return_scaling=True)
    yield "update", "`PPO`", updates(update)
    yield "update", "with `value_clip`, `dual_clip`", updates(update, value_clip=True, dual_clip=3)
