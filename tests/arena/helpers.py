"""Games whose every turn is known beforehand, and agents that show what they were told."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from tests.environments import TERMINATED


class Turns(AECEnv):
    """Plays the given moves. Each is (seat, what each seat gets for it), whatever the action.

    The observation is [moves so far, seat], always in the same array. It keeps its seeds and actions.
    """

    def __init__(self, *moves, ending=TERMINATED, seats="ab", info=None):
        self.moves, self.ending = moves or [("a", {}), ("b", {})], ending
        self.possible_agents, self.info, self.metadata = list(seats), info or {}, {"render_fps": 7}
        self.board, self.resets, self.actions, self.closed = np.zeros(2, np.float32), [], [], False

    def observation_space(self, agent):
        return spaces.Box(0, 99, (2,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.resets.append((seed, options))
        self.agents, self.agent_selection = list(self.possible_agents), self.moves[0][0]
        self.time = self.looks = 0
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, blank) for blank in (0, 0, False, False)
        )
        self.infos = dict.fromkeys(self.agents, self.info)

    def observe(self, agent):
        self.looks += 1
        assert self.looks < 50, "looked again and again without moving"
        self.board[:] = self.time, self.possible_agents.index(agent)
        return self.board

    def step(self, action):
        if self.time == len(self.moves):
            return self._was_dead_step(action)
        self.actions.append((self.agent_selection, action))
        self._cumulative_rewards[self.agent_selection] = 0
        self.rewards = dict.fromkeys(self.agents, 0) | self.moves[self.time][1]
        self._accumulate_rewards()
        self.time += 1
        if self.time < len(self.moves):
            self.agent_selection = self.moves[self.time][0]
        else:
            self.terminations, self.truncations = (dict.fromkeys(self.agents, flag) for flag in self.ending)

    def render(self):
        return f"after {self.time} moves"

    def close(self):
        self.closed = True


class Bids(ParallelEnv):
    """In each round all seats bid at once. Each gets its bid plus its seat's bonus, and sees the total."""

    render_mode = None

    def __init__(self, bonuses=(0, 0), rounds=1, continuous=False):
        self.bonuses, self.rounds, self.continuous, self.metadata = bonuses, rounds, continuous, {}
        self.possible_agents = list(range(len(bonuses)))

    def observation_space(self, agent):
        return spaces.Box(-99, 99, (1,))

    def action_space(self, agent):
        return spaces.Box(-1, 1, (1,)) if self.continuous else spaces.Discrete(5)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return self.each(np.zeros(1, np.float32)), self.each({})

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def step(self, actions):
        self.time += 1
        if self.time == self.rounds:
            self.agents = []
        rewards = {seat: np.sum(bid) + self.bonuses[seat] for seat, bid in actions.items()}
        total = np.array([sum(rewards.values())], np.float32)
        return self.each(total), rewards, self.each(not self.agents), self.each(False), self.each({})


env = Turns


class Counter:
    """Plays 0, 1, 2 and so on. Its memory is a list that it changes in place."""

    def __init__(self):
        self.seen = []

    def reset(self):
        self.seen.clear()

    def act(self, observation):
        self.seen.append(observation)
        return len(self.seen) - 1


class Tiring:
    """Bids 4 once in its life, and 0 ever after."""

    strength = 4

    def act(self, observation):
        bid, self.strength = self.strength, 0
        return bid


class Dice:
    """Rolls with a generator of its own, whose seed is always the same."""

    def __init__(self):
        self.generator = np.random.default_rng(0)

    def act(self, observation):
        return int(self.generator.integers(5))


class Folds(Turns):
    """The first seat folds at once and loses 1, so the second never moves."""

    def __init__(self, ending=TERMINATED):
        super().__init__(("a", {"a": -1, "b": 1}), ending=ending)
