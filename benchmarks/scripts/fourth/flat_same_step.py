"""Single-file style: preallocated tensors, same-step autoreset, clipped value loss and an annealed rate."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

num_envs, num_steps, num_updates = 4, 128, 500
gamma, gae_lambda, clip_coef = 0.99, 0.95, 0.2
batch_size, minibatch_size = num_envs * num_steps, 128


def layer(n_in, n_out, std=2**0.5):
    linear = nn.Linear(n_in, n_out)
    nn.init.orthogonal_(linear.weight, std)
    nn.init.zeros_(linear.bias)
    return linear


if __name__ == "__main__":
    torch.manual_seed(1)
    rng = np.random.default_rng(1)
    envs = gym.vector.SyncVectorEnv(
        [lambda: gym.make("CartPole-v1")] * num_envs, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP
    )
    actor = nn.Sequential(layer(4, 64), nn.Tanh(), layer(64, 64), nn.Tanh(), layer(64, 2, 0.01))
    critic = nn.Sequential(layer(4, 64), nn.Tanh(), layer(64, 64), nn.Tanh(), layer(64, 1, 1.0))
    params = [*actor.parameters(), *critic.parameters()]
    optimizer = torch.optim.Adam(params, lr=2.5e-4, eps=1e-5)
    obs = torch.zeros(num_steps, num_envs, 4)
    actions = torch.zeros(num_steps, num_envs, dtype=torch.long)
    logprobs, rewards, dones, values = (torch.zeros(num_steps, num_envs) for _ in range(4))
    next_obs = torch.tensor(envs.reset(seed=1)[0])
    next_done = torch.zeros(num_envs)

    for update in range(num_updates):
        optimizer.param_groups[0]["lr"] = 2.5e-4 * (1 - update / num_updates)
        with torch.no_grad():
            for step in range(num_steps):
                obs[step], dones[step] = next_obs, next_done
                dist = Categorical(logits=actor(next_obs))
                action = dist.sample()
                actions[step], logprobs[step] = action, dist.log_prob(action)
                values[step] = critic(next_obs).flatten()
                ob, reward, terminated, truncated, info = envs.step(action.numpy())
                rewards[step] = torch.tensor(reward)
                for i in np.flatnonzero(truncated & ~terminated):
                    rewards[step, i] += gamma * critic(torch.tensor(info["final_obs"][i])).item()
                next_obs, next_done = torch.tensor(ob), torch.tensor(terminated | truncated).float()
            advantages = torch.zeros_like(rewards)
            lastgaelam = 0
            for t in reversed(range(num_steps)):
                if t == num_steps - 1:
                    nonterminal, nextvalues = 1.0 - next_done, critic(next_obs).flatten()
                else:
                    nonterminal, nextvalues = 1.0 - dones[t + 1], values[t + 1]
                delta = rewards[t] + gamma * nextvalues * nonterminal - values[t]
                advantages[t] = lastgaelam = delta + gamma * gae_lambda * nonterminal * lastgaelam
            returns = advantages + values

        b_obs, b_actions, b_logprobs = obs.reshape(-1, 4), actions.reshape(-1), logprobs.reshape(-1)
        b_adv, b_returns, b_values = advantages.reshape(-1), returns.reshape(-1), values.reshape(-1)
        for _ in range(4):
            inds = rng.permutation(batch_size)
            for start in range(0, batch_size, minibatch_size):
                mb = inds[start : start + minibatch_size]
                dist = Categorical(logits=actor(b_obs[mb]))
                ratio = (dist.log_prob(b_actions[mb]) - b_logprobs[mb]).exp()
                adv = (b_adv[mb] - b_adv[mb].mean()) / (b_adv[mb].std() + 1e-8)
                pg_loss = torch.max(-adv * ratio, -adv * ratio.clamp(1 - clip_coef, 1 + clip_coef)).mean()
                newvalue = critic(b_obs[mb]).view(-1)
                v_clipped = b_values[mb] + (newvalue - b_values[mb]).clamp(-clip_coef, clip_coef)
                v_loss = torch.max((newvalue - b_returns[mb]) ** 2, (v_clipped - b_returns[mb]) ** 2).mean()
                loss = pg_loss - 0.01 * dist.entropy().mean() + 0.25 * v_loss
                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(params, 0.5)
                optimizer.step()
        print(f"update={update} value_loss={v_loss.item():.3f}")
