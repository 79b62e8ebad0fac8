"""A student's solution, written to differ from plain.py wherever it may. It is appended to the skeleton."""

import numpy as np
import torch
from torch.distributions import Categorical

from refppo.plain import Rollout, from_env, to_env


def discounted_returns(r, d, discount):
    sums = [torch.zeros_like(r[0])]
    for reward, done in zip(r.flip(0), d.flip(0)):
        sums.append(torch.where(done, reward, reward + discount * sums[-1]))
    return torch.stack(sums[:0:-1])


def gae(rewards, values, next_values, terminated, truncated, gamma, lam):
    advantages = torch.zeros_like(rewards)
    for n in range(rewards.shape[1]):
        carried = 0.0
        for t in range(len(rewards) - 1, -1, -1):
            if terminated[t, n] or truncated[t, n]:
                carried = 0.0
            future = 0.0 if terminated[t, n] else next_values[t, n]
            advantages[t, n] = carried = rewards[t, n] + gamma * future - values[t, n] + gamma * lam * carried
    return advantages


def categorical_log_probs(logits, actions):
    return Categorical(logits=logits).log_prob(actions)


def gaussian_log_probs(mean, log_std, actions):
    z = (actions - mean) * torch.exp(-log_std)
    return -0.5 * (z * z).sum(-1) - log_std.sum() - len(log_std) * np.log(2 * np.pi) / 2


def clipped_loss(log_probs, old_log_probs, advantages, clip_range):
    ratio = torch.exp(log_probs - old_log_probs)
    bounded = torch.where(advantages > 0, ratio.clamp(max=1 + clip_range), ratio.clamp(min=1 - clip_range))
    return -(bounded * advantages).mean()


def value_loss(values, returns):
    return 0.5 * torch.nn.functional.mse_loss(values, returns)


@torch.no_grad()
def collect(envs, observations, agent, steps):
    columns = []
    for n, env in enumerate(envs):  # one environment after another
        rows = []
        for _ in range(steps):
            seen = torch.from_numpy(observations[n])
            action = agent.sample(seen[None])
            log_prob = agent.evaluate(seen[None], action)[0][0]
            after, reward, terminated, truncated, _ = env.step(to_env(env.action_space, action[0].numpy()))
            observations[n] = from_env(env, after)
            outcome = np.float32(reward), terminated, truncated and not terminated, observations[n]
            rows.append([seen, action[0], log_prob, *map(torch.tensor, outcome)])
            if terminated or truncated:
                observations[n] = from_env(env, env.reset()[0])
        columns.append([torch.stack(column) for column in zip(*rows)])
    return Rollout(*(torch.stack(column, dim=1) for column in zip(*columns)))


def make_batch(rollout, agent, config):
    values = agent.critic(rollout.observations).squeeze(-1).detach()
    next_values = agent.critic(rollout.next_observations).squeeze(-1).detach()
    flags = rollout.terminated, rollout.truncated
    advantages = gae(rollout.rewards, values, next_values, *flags, config.gamma, config.gae_lambda)
    columns = *rollout[:3], advantages, advantages + values
    return [column.transpose(0, 1).flatten(0, 1) for column in columns]


def update(batch, agent, optimizer, config):
    for _ in range(config.epochs):
        order = np.random.permutation(len(batch[0]))
        for start in range(0, len(order), config.minibatch_size):
            seen, actions, old, advantages, returns = (
                x[order[start:][: config.minibatch_size]] for x in batch
            )
            advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
            new, entropy = agent.evaluate(seen, actions)
            loss = clipped_loss(new, old, advantages, config.clip_range) - config.entropy_coef * entropy
            loss = loss + config.value_coef * value_loss(agent.critic(seen).squeeze(-1), returns)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(agent.parameters(), config.max_grad_norm)
            optimizer.step()
            optimizer.zero_grad()
