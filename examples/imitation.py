"""Behaviour cloning, then PPO: learn CartPole from 20 recorded episodes, and go on from there by trial.

python examples/imitation.py [--seed 0] [--demonstrations FILE] [--out runs/imitation]

FILE is an episode file, as `refppo evaluate RUN --episodes 20 --record FILE` writes. Without one, the recipe
records its own teacher. It prints the mean return after cloning, and after PPO's first and last updates.
"""

import argparse
from pathlib import Path

import gymnasium
import numpy as np
import torch

import refppo
from refppo.arena.benchmark import benchmark
from refppo.episode import load_episodes

ENV = "CartPole-v1"
TEST_SEED = 1_000_000  # far from the seeds of recordings, so that the clone is tested on starts of its own


def teacher(observation):
    """A linear controller on the cart's position and speed, and the pole's angle and speed."""
    return int(np.dot([0.1, 0.3, 3, 1], observation) > 0)


def record(seed, count=20):
    env, episodes = gymnasium.make(ENV), []
    for number in range(count):
        episode = refppo.Episode()
        observation, info = env.reset(seed=seed * count + number)
        episode.add_env_reset(observation, info)
        while not episode.is_done:
            action = teacher(observation)
            observation, reward, terminated, truncated, info = env.step(action)
            episode.add_env_step(
                observation, action, reward, info, terminated=terminated, truncated=truncated
            )
        episodes.append(episode)
    return episodes


def clone(policy, episodes, seed, epochs=10, minibatch_size=256):
    """Maximise the likelihood of the demonstrated actions."""
    # An episode's last observation has no action.
    observations = np.concatenate([episode.get_observations()[:-1] for episode in episodes])
    actions = np.concatenate([episode.get_actions() for episode in episodes])
    # Before the fit, or PPO's first update would change the inputs that the clone has learnt from.
    policy.update_normalizer(observations)
    optimizer, generator = torch.optim.Adam(policy.parameters(), lr=1e-3), np.random.default_rng(seed)
    for _ in range(epochs):
        order = generator.permutation(len(actions))
        for start in range(0, len(order), minibatch_size):
            rows = order[start : start + minibatch_size]
            loss = -policy.log_probs(observations[rows], actions[rows]).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


def save_and_score(trainer, folder, episodes=20):
    refppo.save(trainer, folder)
    [[score]] = benchmark([ENV], [refppo.load(folder)], episodes=episodes, seed=TEST_SEED)
    return score.mean_return


def main(seed=0, demonstrations=None, out=Path("runs/imitation")):
    """The mean return by the number of PPO steps, of which the clone has had 0."""
    episodes = load_episodes(demonstrations) if demonstrations else record(seed)
    # The critic has learnt nothing yet, so the first advantages are noise. A low rate limits their harm.
    trainer = refppo.Trainer(ENV, refppo.Config(total_steps=20_480, learning_rate=3e-4, seed=seed))
    clone(trainer.policy, episodes, seed)
    returns = {}
    for steps in (0, 2048, trainer.config.total_steps):  # the clone, PPO's first update, and its last
        while trainer.steps < steps:
            trainer.step()
        returns[steps] = save_and_score(trainer, out)
        print(f"after {steps} PPO steps: return {returns[steps]:.1f}")
    trainer.close()
    return returns


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--demonstrations", type=Path, metavar="FILE")
    parser.add_argument("--out", type=Path, default=Path("runs/imitation"))
    main(**vars(parser.parse_args()))
