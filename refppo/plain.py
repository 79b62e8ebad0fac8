"""All of PPO in one file, in the order that it runs. It needs only NumPy, torch and Gymnasium.

PPO repeats three things. It collects a rollout with the policy π, estimates how much better than expected
each action turned out, and takes a few epochs of gradient steps that make the better actions likelier.
The sources are Schulman et al. 2017 (PPO) and 2016 (GAE). In shapes, a rollout has T steps of N environments,
and a batch has B samples. An observation has D numbers, and an action has K choices or K numbers.
"""

import argparse
import math
from collections import deque
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, flatdim, flatten
from torch import Tensor, nn

Env: TypeAlias = gym.Env[Any, Any]


@dataclass
class Config:
    seed: int = 0
    total_steps: int = 150_000
    num_envs: int = 16  # N
    rollout_steps: int = 128  # T
    epochs: int = 10
    minibatch_size: int = 256
    hidden_sizes: tuple[int, ...] = (64, 64)
    gamma: float = 0.95  # γ; below the usual 0.99, to keep the critic's targets small with raw rewards
    gae_lambda: float = 0.95  # λ; 0 trusts the critic wholly, and 1 the rewards
    clip_range: float = 0.2  # ε
    value_coef: float = 0.5  # c1
    entropy_coef: float = 0.0  # c2
    learning_rate: float = 2e-3  # at first; it falls in a straight line to 0
    adam_epsilon: float = 1e-5
    max_grad_norm: float = 0.5


def network(sizes: list[int], last_gain: float) -> nn.Sequential:
    """Linear layers with tanh between. Orthogonal weights keep a signal's size, and √2 makes up for tanh."""
    layers: list[nn.Module] = []
    gains = [math.sqrt(2)] * (len(sizes) - 2) + [last_gain]
    for (inputs, outputs), gain in zip(pairwise(sizes), gains):
        layer = nn.Linear(inputs, outputs)
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
        layers += [layer, nn.Tanh()]
    return nn.Sequential(*layers[:-1])


class Agent(nn.Module):
    """The actor gives π(a|s), as logits for Discrete actions or a mean for Box. The critic gives V(s)."""

    def __init__(self, env: Env, hidden_sizes: tuple[int, ...]) -> None:
        super().__init__()
        sizes, outputs = [flatdim(env.observation_space), *hidden_sizes], flatdim(env.action_space)
        self.actor = network([*sizes, outputs], last_gain=0.01)  # so that the first policy tries everything
        self.critic = network([*sizes, 1], last_gain=1)
        self.log_std = nn.Parameter(torch.zeros(outputs)) if isinstance(env.action_space, Box) else None

    def sample(self, observations: Tensor) -> Tensor:
        """[B, D] -> indices [B] or numbers [B, K]."""
        outputs: Tensor = self.actor(observations)
        if self.log_std is None:
            return torch.multinomial(outputs.softmax(dim=1), 1).flatten()  # a ~ softmax(logits)
        return torch.normal(outputs, self.log_std.exp())  # a ~ N(μ, σ²)

    def evaluate(self, observations: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """log π(a|s) of each action, [B], and the mean entropy H of π."""
        outputs = self.actor(observations)
        if self.log_std is None:
            entropy = -(outputs.softmax(dim=1) * outputs.log_softmax(dim=1)).sum(dim=1)  # H = -Σ p log p
            return categorical_log_probs(outputs, actions), entropy.mean()
        entropy = (self.log_std + math.log(2 * math.pi * math.e) / 2).sum()  # H = Σ (log σ + log √(2πe))
        return gaussian_log_probs(outputs, self.log_std, actions), entropy


def categorical_log_probs(logits: Tensor, actions: Tensor) -> Tensor:
    """[B, K], [B] -> [B]."""
    return logits.log_softmax(dim=1)[torch.arange(len(actions)), actions]  # logit_a - log Σ exp(logit)


def gaussian_log_probs(mean: Tensor, log_std: Tensor, actions: Tensor) -> Tensor:
    """[B, K], [K], [B, K] -> [B]. The K numbers are independent, so their log-densities add up."""
    z = (actions - mean) / log_std.exp()  # z = (a - μ) / σ
    return -(z.square() / 2 + log_std + math.log(2 * math.pi) / 2).sum(dim=1)  # -Σ (z²/2 + log σ + log √(2π))


class Rollout(NamedTuple):
    observations: Tensor  # [T, N, D]; the other fields also begin with [T, N]
    actions: Tensor  # as sampled, before any clipping, since the log-probability is that of the sample
    log_probs: Tensor  # log π_old(a|s), kept from acting time
    rewards: Tensor
    terminated: Tensor  # the task ended, so there is no future
    truncated: Tensor  # a time limit ended the episode, though the task had a future
    next_observations: Tensor  # at an episode's end, its last observation and not the next one's first


def from_env(env: Env, observation: Any) -> np.ndarray:
    return np.array(flatten(env.observation_space, observation), np.float32)  # [D]; Discrete becomes one-hot


def to_env(space: Any, action: np.ndarray) -> Any:
    if isinstance(space, Discrete):
        return int(action + space.start)
    action, low, high = action.reshape(space.shape), space.low, space.high
    if float(np.abs([low, high]).max()) < 10**20:  # map [-1, 1] onto real bounds, so units do not matter
        action = (high + low) / 2 + (high - low) / 2 * action
    return action.clip(low, high).astype(space.dtype)


def collect(envs: list[Env], observations: list[np.ndarray], agent: Agent, steps: int) -> Rollout:
    """Take T steps in each environment. `observations` has the current one of each, and is kept current."""
    rows = []
    for _ in range(steps):
        with torch.no_grad():
            current = torch.tensor(np.asarray(observations))
            actions = agent.sample(current)
            log_probs, _ = agent.evaluate(current, actions)
        for n, (env, action, log_prob) in enumerate(zip(envs, actions.numpy(), log_probs.numpy())):
            observation, reward, terminated, truncated, _ = env.step(to_env(env.action_space, action))
            next_observation = from_env(env, observation)
            outcome = np.float32(reward).reshape(()), bool(terminated), bool(truncated), next_observation
            rows.append((observations[n], action, log_prob, *outcome))  # in the order of Rollout's fields
            observations[n] = from_env(env, env.reset()[0]) if terminated or truncated else next_observation
    columns = [torch.tensor(np.asarray(column)) for column in zip(*rows)]  # [T * N, ...] each
    return Rollout(*(column.unflatten(0, (steps, len(envs))) for column in columns))  # [T, N, ...] each


def discounted_returns(rewards: Tensor, dones: Tensor, gamma: float) -> Tensor:
    """The discounted sum from each step to the end of its episode or the rollout. [T, N] each -> [T, N]."""
    returns, future = torch.empty_like(rewards), torch.zeros(())
    for t in reversed(range(len(rewards))):
        returns[t] = future = rewards[t] + gamma * future * ~dones[t]  # G_t = r_t + γ G_{t+1} (1 - done_t)
    return returns


def gae(
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: float,
    gae_lambda: float,
) -> Tensor:
    """Generalised advantage estimation (2016, eq. 16). [T, N] each -> [T, N]."""
    # Only a termination zeroes V(s'). At a time limit or the rollout's end, it stands for the rest.
    deltas = rewards + gamma * next_values * ~terminated - values  # δ_t = r_t + γ V(s_{t+1}) - V(s_t)
    return discounted_returns(deltas, terminated | truncated, gamma * gae_lambda)  # A_t = Σ (γλ)^k δ_{t+k}


def make_batch(rollout: Rollout, agent: Agent, config: Config) -> list[Tensor]:
    """Observations, actions, log-probabilities, advantages and returns, with T and N joined into one axis."""
    observations, actions, log_probs, rewards, terminated, truncated, next_observations = rollout
    with torch.no_grad():  # targets are constants: they stay as they are through the whole update
        values, next_values = agent.critic(observations)[..., 0], agent.critic(next_observations)[..., 0]
    advantages = gae(rewards, values, next_values, terminated, truncated, config.gamma, config.gae_lambda)
    returns = advantages + values  # R_t = A_t + V(s_t), the λ-return
    if advantages.numel() > 1:  # standardise, so that L_clip has one size at any scale of reward
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)  # (A - mean) / std
    return [column.flatten(end_dim=1) for column in (observations, actions, log_probs, advantages, returns)]


def update(batch: list[Tensor], agent: Agent, optimizer: torch.optim.Optimizer, config: Config) -> None:
    observations, actions, old_log_probs, advantages, returns = batch
    for _epoch in range(config.epochs):
        for minibatch in torch.randperm(len(actions)).split(config.minibatch_size):
            log_probs, entropy = agent.evaluate(observations[minibatch], actions[minibatch])
            values = agent.critic(observations[minibatch])[..., 0]  # [B]: [B, 1] - [B] would give [B, B]
            loss = (  # L = -L_clip + c1 L_value - c2 H (2017, eq. 9, negated)
                clipped_loss(log_probs, old_log_probs[minibatch], advantages[minibatch], config.clip_range)
                + config.value_coef * value_loss(values, returns[minibatch])
                - config.entropy_coef * entropy
            )
            optimizer.zero_grad()
            loss.backward()  # the clip below is of one norm, so a critic with huge errors slows the actor too
            nn.utils.clip_grad_norm_(agent.parameters(), config.max_grad_norm, error_if_nonfinite=True)
            optimizer.step()


def clipped_loss(log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor, clip_range: float) -> Tensor:
    """-L_clip (2017, eq. 7). Moving past the clip gains nothing, but a loss counts in full. [B] each."""
    ratios = (log_probs - old_log_probs).exp()  # ρ = π(a|s) / π_old(a|s)
    clipped = ratios.clamp(1 - clip_range, 1 + clip_range)  # clip(ρ, 1 - ε, 1 + ε)
    return -torch.minimum(ratios * advantages, clipped * advantages).mean()  # -mean(min(ρ A, clip(ρ) A))


def value_loss(values: Tensor, returns: Tensor) -> Tensor:
    return (values - returns).square().mean()  # L_value = mean((V(s) - R)²)


def make_env(env_id: str) -> Env:
    env = gym.make(env_id)
    space = env.action_space
    if not (isinstance(space, Discrete) or (isinstance(space, Box) and np.dtype(space.dtype).kind == "f")):
        raise gym.error.Error(f"{env_id} has actions that are neither Discrete nor a Box of floats")
    try:
        flatdim(env.observation_space)
    except (NotImplementedError, ValueError):
        raise gym.error.Error(f"{env_id} has observations of no fixed size") from None
    return env


def train(env_id: str, config: Config) -> Agent:
    torch.manual_seed(config.seed)
    seeds = np.random.SeedSequence(config.seed).generate_state(config.num_envs).tolist()
    envs = [make_env(env_id) for _ in seeds]
    observations = [from_env(env, env.reset(seed=seed)[0]) for env, seed in zip(envs, seeds)]
    agent = Agent(envs[0], config.hidden_sizes)
    optimizer = torch.optim.Adam(agent.parameters(), eps=config.adam_epsilon)  # its rate is set below
    totals, recent = torch.zeros(len(envs)), deque[float](maxlen=100)  # episode returns, only to print
    rollout_size = config.num_envs * config.rollout_steps
    for steps in range(0, config.total_steps, rollout_size):
        optimizer.param_groups[0]["lr"] = config.learning_rate * (1 - steps / config.total_steps)
        rollout = collect(envs, observations, agent, config.rollout_steps)
        update(make_batch(rollout, agent, config), agent, optimizer, config)
        for rewards, dones in zip(rollout.rewards, rollout.terminated | rollout.truncated):
            totals += rewards
            recent.extend(totals[dones].tolist())
            totals[dones] = 0
        progress = f"mean return {np.mean(recent):.1f}" if recent else "no episode has ended"
        print(f"step {steps + rollout_size}: {progress}")
    for env in envs:
        env.close()
    return agent


def main() -> None:
    parser = argparse.ArgumentParser(description="Train PPO. The other settings are in this file's Config.")
    parser.add_argument("env", nargs="?", default="CartPole-v1", help="a Gymnasium id (default %(default)s)")
    parser.add_argument("--seed", type=int, default=Config.seed)
    parser.add_argument("--total-steps", type=int, default=Config.total_steps)
    arguments = parser.parse_args()
    if arguments.seed < 0 or arguments.total_steps < 1:
        parser.exit(2, "give a --seed of 0 or more, and --total-steps of 1 or more\n")
    torch.set_num_threads(1)  # the fastest for networks this small
    try:
        train(arguments.env, Config(seed=arguments.seed, total_steps=arguments.total_steps))
    except (gym.error.Error, ImportError) as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
