"""A learned environment: PPO trains only in a model of CartPole-v1, and is evaluated in the real one.

The model is one small network, fitted to episodes of random actions. From an observation and an action it
predicts the change in the observation, the reward, and whether the episode terminates. Its episodes begin at
recorded first observations, so training takes nothing from the real environment but the recording.

python examples/learned_model.py [--seed 0]
"""

from argparse import ArgumentParser
from functools import partial
from tempfile import TemporaryDirectory

import gymnasium
import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

import refppo
from refppo.arena.benchmark import benchmark

TASK = "CartPole-v1"
REAL_STEPS, MODEL_STEPS = 2000, 50_000


def record(steps, seed):
    """Whole episodes of random actions, until they hold at least this many steps."""
    env, episodes = gymnasium.make(TASK), []
    generator = np.random.default_rng(seed)
    while sum(map(len, episodes)) < steps:
        episode = refppo.Episode()
        episode.add_env_reset(env.reset(seed=int(generator.integers(2**32)))[0])
        while not episode.is_done:
            action = int(generator.integers(env.action_space.n))
            observation, reward, terminated, truncated, _ = env.step(action)
            episode.add_env_step(observation, action, reward, terminated=terminated, truncated=truncated)
        episodes.append(episode.to_numpy())
    return episodes


def transitions(episodes):
    """A row for each step: the observation, action, change in observation, reward and termination."""
    rows = []
    for episode in episodes:
        observations, terminated = episode.get_observations(), np.zeros(len(episode))
        terminated[-1] = episode.is_terminated  # a time limit is no fact about the state
        changes = np.diff(observations, axis=0)
        rows.append((observations[:-1], episode.get_actions(), changes, episode.get_rewards(), terminated))
    return [torch.tensor(np.concatenate(column), dtype=torch.float32) for column in zip(*rows)]


class Model(nn.Module):
    def __init__(self, observations, changes):
        super().__init__()
        size = observations.shape[1]
        self.layers = nn.Sequential(nn.Linear(size + 1, 64), nn.SiLU(), nn.Linear(64, size + 2))
        # The features differ widely in size, and unscaled the small ones would hardly be fitted.
        self.observation_std, self.change_std = observations.std(dim=0), changes.std(dim=0)
        self.reach = observations.abs().amax(dim=0).numpy()  # of the recording, in each feature

    def forward(self, observations, actions):
        """The change in the observation, the reward, and the logit of a termination."""
        outputs = self.layers(torch.column_stack([observations / self.observation_std, 2 * actions - 1]))
        return outputs[:, :-2] * self.change_std, outputs[:, -2], outputs[:, -1]


def fit(episodes, seed, iterations=1500):
    observations, actions, changes, rewards, terminated = transitions(episodes)
    torch.manual_seed(seed)
    model = Model(observations, changes)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, iterations)
    for rows in torch.randint(len(actions), (iterations, 256)):
        change, reward, logit = model(observations[rows], actions[rows])
        loss = mse_loss(change / model.change_std, changes[rows] / model.change_std)
        loss += mse_loss(reward, rewards[rows]) + binary_cross_entropy_with_logits(logit, terminated[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return model.requires_grad_(False)


class Learned(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, model, starts):
        self.model, self.starts = model, starts

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation, self.steps = self.np_random.choice(self.starts), 0
        return self.observation.copy(), {}

    def step(self, action):
        change, reward, logit = self.model(torch.tensor(self.observation[None]), torch.tensor([action]))
        self.observation, self.steps = self.observation + change[0].numpy(), self.steps + 1
        # Beyond the recording the model only guesses, and PPO would exploit that. So going there is a loss.
        terminated = logit.item() > 0 or (abs(self.observation) > self.model.reach).any()
        return self.observation, reward.item(), terminated, self.steps == 500, {}


def main(seed):
    episodes = record(REAL_STEPS, seed)
    learned = partial(Learned, fit(episodes, seed), [episode.get_observations(0) for episode in episodes])
    trainer = refppo.Trainer(learned, refppo.Config(total_steps=MODEL_STEPS, seed=seed))
    while trainer.steps < MODEL_STEPS:
        trainer.step()
    with TemporaryDirectory() as folder:
        refppo.save(trainer, folder)
        [[score]] = benchmark([TASK], [refppo.load(folder)], episodes=20)
    print(f"{sum(map(len, episodes))} real steps, {trainer.steps} in the model")
    print(f"mean return in the real environment: {score.mean_return:.1f}")
    return score.mean_return


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=0)
    main(parser.parse_args().seed)
