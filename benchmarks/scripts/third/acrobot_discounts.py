"""An actor-learner habit: per-step discounts, stacked named tuples and a clip written as a bound."""

from typing import NamedTuple

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

NUM_ENVS, UNROLL = 6, 96
DISCOUNT, TRACE, EPSILON = 0.995, 0.92, 0.25


class Step(NamedTuple):
    obs: torch.Tensor
    action: torch.Tensor
    logits: torch.Tensor
    reward: torch.Tensor
    discount: torch.Tensor
    last: torch.Tensor
    successor: torch.Tensor


def tower(outputs):
    return nn.Sequential(nn.Linear(6, 64), nn.ELU(), nn.Linear(64, 64), nn.ELU(), nn.Linear(64, outputs))


@torch.no_grad()
def unroll(envs, obs, policy):
    steps = []
    for _ in range(UNROLL):
        logits = policy(obs)
        action = Categorical(logits=logits).sample()
        following, reward, terminated, truncated, info = envs.step(action.numpy())
        last = terminated | truncated
        successor = following.copy()
        for i in last.nonzero()[0]:
            successor[i] = info["final_obs"][i]
        discount = DISCOUNT * ~terminated
        rest = (torch.tensor(x, dtype=torch.float32) for x in (reward, discount, last, successor))
        steps.append(Step(obs, action, logits, *rest))
        obs = torch.tensor(following)
    return Step(*map(torch.stack, zip(*steps))), obs


@torch.no_grad()
def lambda_returns(traj, baseline):
    ahead = baseline(traj.successor)[..., 0]
    returns, carry = [], ahead[-1]
    for t in range(UNROLL - 1, -1, -1):
        mix = TRACE * (1 - traj.last[t])
        carry = traj.reward[t] + traj.discount[t] * ((1 - mix) * ahead[t] + mix * carry)
        returns.append(carry)
    returns = torch.stack(returns[::-1])
    return returns, returns - baseline(traj.obs)[..., 0]


def main():
    torch.manual_seed(3)
    envs = gym.vector.SyncVectorEnv(
        [lambda: gym.make("Acrobot-v1")] * NUM_ENVS, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP
    )
    policy, baseline = tower(3), tower(1)
    params = [*policy.parameters(), *baseline.parameters()]
    optimizer = torch.optim.RMSprop(params, lr=3e-4, eps=1e-5)
    obs = torch.tensor(envs.reset(seed=3)[0])
    for iteration in range(500):
        traj, obs = unroll(envs, obs, policy)
        returns, adv = (x.flatten() for x in lambda_returns(traj, baseline))
        adv = (adv - adv.mean()) / (adv.std() + 1e-8)
        flat = Step(*(x.flatten(0, 1) for x in traj))
        for _ in range(3):
            for rows in torch.randperm(len(adv)).chunk(4):
                new, old = Categorical(logits=policy(flat.obs[rows])), Categorical(logits=flat.logits[rows])
                rho = (new.log_prob(flat.action[rows]) - old.log_prob(flat.action[rows])).exp()
                bound = adv[rows] + EPSILON * adv[rows].abs()
                pg_loss = -torch.minimum(rho * adv[rows], bound).mean()
                baseline_loss = (baseline(flat.obs[rows])[:, 0] - returns[rows]).square().mean()
                total = pg_loss + 0.25 * baseline_loss - 0.01 * new.entropy().mean()
                optimizer.zero_grad()
                total.backward()
                nn.utils.clip_grad_norm_(params, 1.0)
                optimizer.step()
        print(iteration, "mean lambda-return", returns.mean().item())


if __name__ == "__main__":
    main()
