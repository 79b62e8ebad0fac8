"""A port from JAX: a dict of parameters, a natively vectorised task, masked means, an annealed step size."""

from types import SimpleNamespace

import gymnasium as gym
import torch
from torch.nn.functional import cross_entropy, linear

config = SimpleNamespace(
    num_envs=16, unroll=32, updates=800, discount=0.992, lambda_=0.96, epsilon=0.22, lr=2.5e-3, shards=4
)


def init(name, sizes, last_gain):
    params = {}
    for i in range(3):
        weight = torch.nn.init.orthogonal_(torch.empty(sizes[i + 1], sizes[i]), last_gain if i == 2 else 1.4)
        params[f"{name}/w{i}"] = weight.requires_grad_()
        params[f"{name}/b{i}"] = torch.zeros(sizes[i + 1], requires_grad=True)
    return params


def apply(params, name, x):
    for i in range(2):
        x = linear(x, params[f"{name}/w{i}"], params[f"{name}/b{i}"]).tanh()
    return linear(x, params[f"{name}/w2"], params[f"{name}/b2"])


def masked_mean(x, mask):
    return (x * mask).sum() / mask.sum().clamp(min=1)


@torch.no_grad()
def unroll(params, envs, carry):
    obs, mask = carry
    steps = []
    for _ in range(config.unroll):
        logits = apply(params, "actor", obs)
        action = torch.distributions.Categorical(logits=logits).sample()
        nxt, reward, term, trunc = (torch.tensor(x).float() for x in envs.step(action.numpy())[:4])
        nll = cross_entropy(logits, action, reduction="none")
        cont = (1 - term) * (1 - trunc)
        steps.append(
            {"obs": obs, "action": action, "nll": nll, "reward": reward}
            | {"next": nxt, "term": term, "cont": cont, "mask": mask}
        )
        obs, mask = nxt, cont  # the step after an episode's end only resets
    return (obs, mask), {key: torch.stack([s[key] for s in steps]) for key in steps[0]}


@torch.no_grad()
def add_targets(params, traj):
    v_tm1, v_t = (apply(params, "critic", traj[key])[..., 0] for key in ("obs", "next"))
    delta = traj["reward"] + config.discount * (1 - traj["term"]) * v_t - v_tm1
    scan = [torch.zeros(config.num_envs)]
    for d, cont in zip(delta.flip(0), traj["cont"].flip(0)):
        scan.append(d + config.discount * config.lambda_ * cont * scan[-1])
    gae = torch.stack(scan[1:]).flip(0)
    centred = gae - masked_mean(gae, traj["mask"])
    whitened = centred * torch.rsqrt(masked_mean(centred**2, traj["mask"]) + 1e-8)
    return {key: x.flatten(0, 1) for key, x in (traj | {"adv": whitened, "target": gae + v_tm1}).items()}


def loss_fn(params, batch):
    logits = apply(params, "actor", batch["obs"])
    rho = torch.exp(batch["nll"] - cross_entropy(logits, batch["action"], reduction="none"))
    clipped = torch.clip(rho, 1 - config.epsilon, 1 + config.epsilon)
    actor_loss = -torch.fmin(rho * batch["adv"], clipped * batch["adv"])
    critic_loss = (apply(params, "critic", batch["obs"])[:, 0] - batch["target"]) ** 2
    negentropy = (logits.softmax(-1) * logits.log_softmax(-1)).sum(-1)
    return masked_mean(actor_loss + 0.5 * critic_loss + 0.01 * negentropy, batch["mask"])


def main():
    torch.manual_seed(2024)
    envs = gym.make_vec("CartPole-v1", config.num_envs, "vector_entry_point", max_episode_steps=60)
    params = init("actor", (4, 64, 64, 2), 0.01) | init("critic", (4, 64, 64, 1), 1.0)
    tx = torch.optim.Adamax(params.values(), lr=config.lr)
    carry = (torch.tensor(envs.reset(seed=2024)[0]), torch.ones(config.num_envs))
    for update in range(config.updates):
        tx.param_groups[0]["lr"] = config.lr * (1 - update / config.updates)
        carry, traj = unroll(params, envs, carry)
        flat = add_targets(params, traj)
        for _ in range(4):
            for shard in torch.randperm(config.num_envs * config.unroll).view(config.shards, -1):
                loss = loss_fn(params, {key: x[shard] for key, x in flat.items()})
                tx.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(params.values(), 0.5)
                tx.step()
        print({"update": update, "loss": loss.item(), "falls": traj["term"].sum().item()})


if __name__ == "__main__":
    main()
