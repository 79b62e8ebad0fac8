"""Q-learning and SARSA with a table, and a grid to try them on (Sutton and Barto 2018, sections 6.4 and 6.5).

refppo study examples/studies/grid.yaml
"""

from functools import partial

import gymnasium
import numpy as np
from gymnasium import spaces

MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


class Grid(gymnasium.Env):
    """Walk from one corner to the opposite one, which pays 1. There is time for three times the short way."""

    def __init__(self, size=6):
        self.size = size
        self.observation_space, self.action_space = spaces.Discrete(size * size), spaces.Discrete(len(MOVES))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = np.zeros(2, int), 0
        return 0, {}

    def step(self, action):
        self.place, self.time = np.clip(self.place + MOVES[action], 0, self.size - 1), self.time + 1
        cell = int(self.place[0] * self.size + self.place[1])
        arrived = cell == self.size**2 - 1
        return cell, float(arrived), arrived, self.time == 6 * (self.size - 1), {}


class Table:
    def __init__(self, states, actions):
        self.values = np.zeros((states, actions))

    def act(self, observation, info):
        return int(self.values[observation].argmax())

    def explore(self, state, epsilon, generator):
        """Ties are broken at random, or a table of zeros would always walk into the same wall."""
        values = self.values[state]
        return generator.choice(np.flatnonzero((values == values.max()) | (generator.random() < epsilon)))


def learn(
    make_environment, total_steps, seed, *, on_policy, step_size=0.5, gamma=0.9, epsilon=0.1, bonus=0.0
):
    """With a bonus, a step also earns bonus / sqrt(how often its action has been taken in its state).

    An action that was never tried starts at the value of earning the whole bonus for ever.
    """
    environment, generator = make_environment(), np.random.default_rng(seed)
    table = Table(environment.observation_space.n, environment.action_space.n)
    table.values += bonus / (1 - gamma)
    counts = np.zeros_like(table.values)
    state, _ = environment.reset(seed=seed)
    action = table.explore(state, epsilon, generator)
    for _ in range(total_steps):
        next_state, reward, terminated, truncated, _ = environment.step(action)
        next_action = table.explore(next_state, epsilon, generator)
        counts[state, action] += 1
        # The one difference: SARSA expects the action that it will take, and Q-learning the best one.
        future = table.values[next_state, next_action] if on_policy else table.values[next_state].max()
        target = reward + bonus / np.sqrt(counts[state, action]) + (0 if terminated else gamma * future)
        table.values[state, action] += step_size * (target - table.values[state, action])
        state, action = next_state, next_action
        if terminated or truncated:
            state, _ = environment.reset()
            action = table.explore(state, epsilon, generator)
    return table


q_learning = partial(learn, on_policy=False)
sarsa = partial(learn, on_policy=True)
