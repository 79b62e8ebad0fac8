"""Stable-Baselines3's PPO under the oracle.

It refuses a rollout of one step, so that case is left out. `VecNormalize` is given the agent's gamma.
"""

import numpy as np
import torch
from gymnasium.spaces import Discrete
from stable_baselines3 import PPO
from stable_baselines3.common import distributions
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecNormalize

from examples.audit.common import load, name_weights, rollouts, sharpen, updates
from refppo import oracle


def gae(rewards, values, episode_starts, last_value, last_done, gamma, gae_lambda):
    steps, environments = rewards.shape
    buffer = RolloutBuffer(steps, Discrete(1), Discrete(1), "cpu", gae_lambda, gamma, environments)
    buffer.rewards[:], buffer.values[:], buffer.episode_starts[:] = rewards, values, episode_starts
    buffer.compute_returns_and_advantage(torch.tensor(last_value), last_done)
    return buffer.advantages, buffer.returns


def categorical(logits):
    return distributions.CategoricalDistribution(logits.shape[1]).proba_distribution(logits)


def gaussian(mean, log_std):
    return distributions.DiagGaussianDistribution(mean.shape[1]).proba_distribution(mean, log_std)


def moments(batches):
    running = RunningMeanStd(shape=batches[0].shape[1:])
    for batch in batches:
        running.update(batch)
    return running.mean, running.var


def rollout(script, run, scale_rewards=False):
    envs = make_vec_env(script.make, run.environments, seed=0)
    if scale_rewards:
        envs = VecNormalize(envs, norm_obs=False, gamma=run.gamma)
    model = PPO("MlpPolicy", envs, seed=0, learning_rate=0, n_epochs=1, n_steps=run.steps, **run.discounts)
    sharpen(model.policy)
    for _ in range(2):
        model.learn(1, reset_num_timesteps=False)
        buffer, scaler = model.rollout_buffer, scale_rewards and envs.ret_rms
        observations, actions = torch.tensor(buffer.observations), torch.tensor(buffer.actions).squeeze(1)
        yield oracle.check_rollout(
            script,
            model.policy.predict_values,
            framework="torch",
            log_probs=model.policy.evaluate_actions(observations, actions)[1],
            episode_returns=[episode["r"] for episode in model.ep_info_buffer],
            reward_moments=(scaler.mean, scaler.var, scaler.count) if scaler else None,
            **stored(buffer),
        )


def stored(buffer):
    """A buffer's columns after an update, which has flattened all but the rewards and perhaps the starts."""
    names = ("observations", "actions", "values", "advantages", "returns")
    return {name: getattr(buffer, name) for name in names} | {
        "old_log_probs": buffer.log_probs,
        "rewards": buffer.rewards.T.ravel(),
        "episode_starts": buffer.episode_starts.T.ravel(),
        "gamma": buffer.gamma,
        "gae_lambda": buffer.gae_lambda,
    }


def update(case, algorithm=PPO, policy="MlpPolicy", network=None, clip_values=False):
    if algorithm is PPO and case.batch_size == 1:
        return None  # it refuses a rollout of one step
    optimizer = getattr(torch.optim, case.optimizer)
    model = algorithm(
        policy,
        case.environment,
        seed=0,
        n_steps=case.batch_size,
        batch_size=case.minibatch_size,
        n_epochs=case.epochs,
        learning_rate=case.learning_rate,
        clip_range=case.clip_range,
        clip_range_vf=case.clip_range if clip_values else None,
        vf_coef=case.value_coef,
        ent_coef=case.entropy_coef,
        max_grad_norm=case.max_grad_norm,
        policy_kwargs={"net_arch": [], "optimizer_class": optimizer, **(network or {})},
    )
    policy, buffer = model.policy, model.rollout_buffer
    weights = name_weights(policy.action_net, policy.value_net, getattr(policy, "log_std", None))
    load(weights, case.weights)
    columns = {"observations": case.observations, "actions": case.actions, "log_probs": case.old_log_probs}
    columns |= {"values": case.old_values, "advantages": case.advantages, "returns": case.returns}
    # sb3-contrib's buffers read these two. Episodes of unequal length make RecurrentPPO pad.
    columns |= {"action_masks": case.mask, "episode_starts": np.isin(range(case.batch_size), [0, 1, 4, 9])}
    for name in columns.keys() & vars(buffer):
        getattr(buffer, name).flat = columns[name]
    buffer.full = True
    model.set_logger(Logger(None, []))
    model.train()
    logged = model.logger.name_to_value
    return {
        "weights": weights,
        "kl": logged["train/approx_kl"],
        "clip_fraction": logged["train/clip_fraction"],
    }


def reports():
    tensors = {"framework": "torch"}
    yield "GAE", "`RolloutBuffer`", oracle.check_gae(gae)
    yield (
        "log-probability, entropy",
        "categorical, Gaussian",
        (
            oracle.check_log_prob(lambda logits, actions: categorical(logits).log_prob(actions), **tensors)
            + oracle.check_log_prob(
                lambda mean, log_std, actions: gaussian(mean, log_std).log_prob(actions), **tensors
            )
            + oracle.check_entropy(lambda logits: categorical(logits).entropy(), **tensors)
            + oracle.check_entropy(lambda mean, log_std: gaussian(mean, log_std).entropy(), **tensors)
        ),
    )
    yield "running moments", "`RunningMeanStd`", oracle.check_running_moments(moments)
    yield "rollout", "`PPO`", rollouts(rollout)
    yield "rollout", "with `VecNormalize`", rollouts(rollout, scale_rewards=True)
    yield "update", "`PPO`", updates(update)
    yield "update", "with `clip_range_vf`", updates(update, clip_values=True)
