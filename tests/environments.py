"""Environments whose every step is known beforehand."""

import random
from itertools import cycle

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

TERMINATED, TRUNCATED, BOTH = (True, False), (False, True), (True, True)


class Scripted(gymnasium.Env):
    """Plays the given episodes in turn. Each is (rewards, ending), and cannot be stepped past its end.

    The observation is [episode, step], both counted from 0. It keeps the seeds and actions that it got.
    """

    observation_space = spaces.Box(0, np.inf, (2,))

    def __init__(self, *episodes, action_space=None, info=None):
        self.script = cycle(episodes or [([1, 2, 3], TERMINATED)])
        self.action_space, self.info = action_space or spaces.Discrete(2), info or {}
        self.seeds, self.actions, self.closed = [], [], False

    def observe(self):
        return np.array([len(self.seeds) - 1, self.time], np.float32)

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        (self.rewards, self.ending), self.time = next(self.script), 0
        return self.observe(), self.info

    def step(self, action):
        self.actions.append(action)
        reward, self.time = self.rewards[self.time], self.time + 1
        ending = self.ending if self.time == len(self.rewards) else (False, False)
        return self.observe(), reward, *ending, self.info

    def close(self):
        self.closed = True


class Drift(gymnasium.Env):
    """A point that starts somewhere random, and is pushed by the action and by noise.

    The reward is its position. All of it follows from the seed and the actions.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self, length=5, continuous=False):
        self.length = length
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.time = self.np_random.normal(), 0
        return np.array([self.position, 0], np.float32), {}

    def step(self, action):
        assert self.time < self.length, "stepped past the end"
        self.position += np.sum(action) + self.np_random.normal()
        self.time += 1
        observation = np.array([self.position, self.time], np.float32)
        return observation, self.position, False, self.time == self.length, {}


class Showing(Scripted):
    """Gives the observations in turn, over and over, in episodes of three steps."""

    def __init__(self, space, *observations):
        super().__init__()
        self.observation_space, self.observations = space, cycle(observations)

    def observe(self):
        return next(self.observations)


class Careless(gymnasium.Env):
    """Ignores its seed, and draws from the three global generators, even as it is made."""

    observation_space, action_space = spaces.Box(0, 9, (2,)), spaces.Discrete(2)

    def __init__(self):
        self.offset = self.draw()

    def draw(self):
        return random.random() + np.random.rand() + torch.rand(()).item()

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([self.draw(), 0]), {}

    def step(self, action):
        self.time += 1
        return np.float32([self.draw(), self.time]), self.offset + self.draw(), self.time == 3, False, {}


def global_states():
    _, key, *rest = np.random.get_state()
    return random.getstate(), key.tolist(), rest, torch.get_rng_state().tolist()


class Arcade(gymnasium.Env):
    """A game of three lives, each of two steps. Every step pays 10."""

    observation_space, action_space = spaces.Box(0, 9, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([0, 0]), {}

    def step(self, action):
        self.time += 1
        return np.float32([self.time, 0]), 10.0, self.time == 6, False, {}


class Lives(gymnasium.Wrapper):
    """As is usual for Atari: rewards are clipped, a lost life ends an episode, and its game goes on."""

    is_over = True

    def reset(self, **keywords):
        if self.is_over:
            return self.env.reset(**keywords)
        return np.float32([self.unwrapped.time, 1]), {}

    def step(self, action):
        observation, _, self.is_over, truncated, info = self.env.step(action)
        return observation, 1.0, self.unwrapped.time % 2 == 0, truncated, info


class OwnRecorder(gymnasium.Wrapper):
    def step(self, action):
        *outcome, terminated, truncated, info = self.env.step(action)
        record = {"episode": {"r": 60, "l": 6}} if terminated else {}
        return *outcome, terminated, truncated, info | record


def arcade(recorder="gymnasium", limit=None):
    recorders = {"gymnasium": gymnasium.wrappers.RecordEpisodeStatistics, "own": OwnRecorder}
    game = Lives(recorders[recorder](Arcade()))
    return gymnasium.wrappers.TimeLimit(game, limit) if limit else game
