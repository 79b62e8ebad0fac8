"""A language-model habit: a frozen behaviour copy, Gumbel sampling, whitening and autograd.grad."""

import copy
import json

import gymnasium as gym
import torch
from torch import Tensor, nn

gamma, lam, cliprange = 0.975, 1.0, 0.28
batch_size, seq_len, ppo_epochs, total_steps = 8, 64, 3, 400


class PolicyWithValueHead(nn.Module):
    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.embed = nn.Linear(4, width)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU())
        self.action_head, self.v_head = nn.Linear(width, 2), nn.Linear(width, 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.embed(x)
        hidden = hidden + self.block(hidden)
        return self.action_head(hidden), self.v_head(hidden).squeeze(-1)


def logprobs_from_logits(logits: Tensor, labels: Tensor) -> Tensor:
    return logits.gather(-1, labels[..., None])[..., 0] - logits.logsumexp(-1)


def whiten(x: Tensor) -> Tensor:
    var, mean = torch.var_mean(x)
    return (x - mean) * torch.rsqrt(var + 1e-8)


torch.manual_seed(42)
envs = gym.make_vec(
    "CartPole-v1",
    batch_size,
    vectorization_mode="sync",
    vector_kwargs={"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP},
    max_episode_steps=150,
)
model = PolicyWithValueHead()
behaviour = copy.deepcopy(model).requires_grad_(False)
weights = list(model.parameters())
optimizer = torch.optim.Adam(weights, lr=1e-3, betas=(0.9, 0.95))
warmup = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1.0, (step + 2) / 4))
obs = torch.tensor(envs.reset(seed=42)[0])

for step in range(total_steps):
    behaviour.load_state_dict(model.state_dict())
    frames = []
    for _ in range(seq_len):
        logits, value = behaviour(obs)
        action = (logits - torch.empty_like(logits).exponential_().log()).argmax(-1)
        new_obs, reward, terminated, truncated, info = envs.step(action.numpy())
        reward = torch.tensor(reward, dtype=torch.float32)
        for i in (truncated & ~terminated).nonzero()[0]:
            reward[i] += gamma * behaviour(torch.tensor(info["final_obs"][i]))[1]
        frames.append((obs, action, reward, value, torch.tensor(terminated | truncated)))
        obs = torch.tensor(new_obs)
    inputs, labels, rewards, values, eos = (torch.stack(column, dim=1) for column in zip(*frames))

    lastgaelam, advantages_reversed = torch.zeros(batch_size), []
    for t in reversed(range(seq_len)):
        nextvalues = values[:, t + 1] if t < seq_len - 1 else behaviour(obs)[1]
        delta = rewards[:, t] + gamma * nextvalues.masked_fill(eos[:, t], 0) - values[:, t]
        lastgaelam = delta + gamma * lam * lastgaelam.masked_fill(eos[:, t], 0)
        advantages_reversed.append(lastgaelam)
    advantages = torch.stack(advantages_reversed[::-1], dim=1)
    returns = advantages + values
    advantages = whiten(advantages)

    for _ in range(ppo_epochs):
        for mb in torch.randperm(batch_size).split(2):
            logits, vpred = model(inputs[mb])
            old_logprobs = logprobs_from_logits(behaviour(inputs[mb])[0], labels[mb])
            ratio = torch.exp(logprobs_from_logits(logits, labels[mb]) - old_logprobs)
            pg_losses = -advantages[mb] * ratio
            pg_losses2 = -advantages[mb] * torch.clamp(ratio, 1.0 - cliprange, 1.0 + cliprange)
            entropy = logits.logsumexp(-1) - (logits.softmax(-1) * logits).sum(-1)
            vf_loss = (vpred - returns[mb]).square().mean()
            loss = torch.max(pg_losses, pg_losses2).mean() + 0.1 * vf_loss - 0.01 * entropy.mean()
            for weight, grad in zip(weights, torch.autograd.grad(loss, weights)):
                weight.grad = grad
            nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
    warmup.step()
    print(json.dumps({"step": step, "loss/value": vf_loss.item(), "episodes": int(eos.sum())}))
