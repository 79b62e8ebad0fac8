"""Tiny experiments whose right answers are known on paper. Every hunt in plain.py gets the same ones.

Run this file to try them on the plain.py beside it, and edit it as you like.
"""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import gymnasium
import plain
import torch
from experiments import Toy, run

# There is no hidden layer, so that a value can be read off and compared with the rewards.
SMALL: dict[str, Any] = {"hidden_sizes": (), "num_envs": 2, "rollout_steps": 12, "epochs": 4, "gamma": 0.5}
ROOMS = torch.eye(4, 3)  # the observations of a corridor, one for each step


def train(toy: Callable[[], Toy], updates: int, **settings: Any) -> tuple[Any, str]:
    """The trained agent, and all that the training printed."""
    config = plain.Config(total_steps=updates * 24, **SMALL | {"learning_rate": 0.3} | settings)
    plain.make_env = lambda env_id: toy()
    with redirect_stdout(io.StringIO()) as output:
        return plain.train("toy", config), output.getvalue()


def one_batch(toy: gymnasium.Env[Any, Any], steps: int, **settings: Any) -> tuple[Any, Any]:
    """A new agent whose values are all 0, and a batch that it collected."""
    agent = plain.Agent(toy, ())
    torch.nn.init.zeros_(agent.critic[0].weight)
    rollout = plain.collect([toy], [plain.from_env(toy, toy.reset()[0])], agent, steps)
    return agent, plain.make_batch(rollout, agent, plain.Config(**settings))


def bandit() -> Any:
    """One step, and only action 2 is rewarded. Its probability:"""
    agent, _ = train(partial(Toy, reward=lambda time, action: action == 2), updates=10)
    return agent.actor(torch.zeros(3)).softmax(dim=0)[2].item()


def corridor() -> Any:
    """Three steps with a reward of 4 each, then the end; gamma 1/2. Their values:"""
    agent, _ = train(partial(Toy, 3, lambda time: ROOMS[time].numpy(), lambda time, action: 4), updates=25)
    return agent.critic(ROOMS[:3]).flatten().tolist()


def treadmill() -> Any:
    """One state with a reward of 1 for ever, and a time limit; gamma 1/2. Its value:"""
    agent, _ = train(partial(Toy, 2, reward=lambda time, action: 1, ends_by_time_limit=True), updates=15)
    return agent.critic(torch.zeros(3)).item()


def late_reward() -> Any:
    """Rewards 0, 0, 64 and values of 0; gamma 1/2, lambda 1/4. The critic's targets:"""
    _, batch = one_batch(Toy(3, reward=lambda time, action: 64 * (time == 2)), 3, gamma=0.5, gae_lambda=0.25)
    return batch[-1].tolist()


def ratios_after_many_steps(ratios: list[float]) -> Any:
    """Action 0 has an advantage of 1 in one room, and of -1 in another. The old policy gives these ratios."""
    agent, rooms, actions = plain.Agent(Toy(), ()), ROOMS[:2], torch.zeros(2, dtype=torch.long)
    old_log_probs = agent.evaluate(rooms, actions)[0].detach() - torch.tensor(ratios).log()
    batch = [rooms, actions, old_log_probs, torch.tensor([1.0, -1.0]), torch.zeros(2)]
    optimizer = torch.optim.SGD([agent.actor[0].weight], lr=0.03)  # the rooms share no weight but the bias
    plain.update(batch, agent, optimizer, plain.Config(epochs=300, value_coef=0))
    return (agent.evaluate(rooms, actions)[0] - old_log_probs).exp().tolist()


def far_from_one() -> Any:
    """Many epochs on one batch; clip range 0.2. The ratios of a good and a bad action:"""
    return ratios_after_many_steps([1, 1])


def way_back() -> Any:
    """The same, starting from ratios of 0.6 and 1.5:"""
    return ratios_after_many_steps([0.6, 1.5])


def bonus() -> Any:
    """Only an entropy bonus, and four Adam steps of 1/4. Log std, from 0:"""
    agent, _ = train(partial(Toy, continuous=True), updates=1, entropy_coef=0.1, learning_rate=0.25)
    return agent.log_std.item()


def first_ratios() -> Any:
    """Box actions, before any update. The share of ratios that are not 1:"""
    agent, (observations, actions, old_log_probs, *_) = one_batch(Toy(6, continuous=True), 24)
    return ((agent.evaluate(observations, actions)[0] - old_log_probs).abs() > 1e-5).float().mean().item()


def long_episode() -> Any:
    """Twenty steps with a reward of 1 each. The return that is printed:"""
    _, output = train(partial(Toy, 20, reward=lambda time, action: 1), updates=2)
    return float(output.split()[-1])


EXPECTED: dict[Callable[[], Any], Any] = {
    bandit: 1,
    corridor: [4 + 2 + 1, 4 + 2, 4],
    treadmill: 1 / (1 - 1 / 2),
    late_reward: [64 / 8**2, 64 / 8, 64],
    far_from_one: [1 + 0.2, 1 - 0.2],
    way_back: [1 + 0.2, 1 - 0.2],
    bonus: 4 * 1 / 4,
    first_ratios: 0,
    long_episode: 20,
}

if __name__ == "__main__":
    run(EXPECTED)
