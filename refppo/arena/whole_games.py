"""Play a one-agent task to its true end: on after a lost life, and up to its own time limit."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.wrappers import TimeLimit

from refppo.core.environments import Environment, layers, reset, step
from refppo.core.scores import Ending, Score, find_recorder, read_ending, running_score
from refppo.episode.nested import clone

# An environment may keep its limit to itself, as Atari does. Its 30 minutes of frames are the longest in use.
LONGEST_HIDDEN_LIMIT = 108_000
# Where there is no limit at all, a fixed policy can walk in circles for ever.
CUT_OFF = 10_000


class EndlessError(Exception):
    """An episode outlasted `longest_episode`. The caller starts again, and cuts each at CUT_OFF."""


def longest_episode(environment: Environment) -> float:
    """The steps after which an episode is taken to have no end."""
    has_limit = any(isinstance(layer, TimeLimit) for layer in layers(environment))
    return math.inf if has_limit else LONGEST_HIDDEN_LIMIT


class WholeGames(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self.endings: list[Ending] = []  # of the games so far
        self.steps = 0  # of a game that has not ended

    @property
    def has_scores(self) -> bool:
        return any(ending.score for ending in self.endings)

    def mistook_lives(self) -> bool:
        """Whether a life was taken for a game, before the first score showed that there is a recorder."""
        return any(ending.is_lost_life(self.has_scores) for ending in self.endings)

    def play_whole(self, play_all: Callable[[], list[Any]]) -> list[Any]:
        """The results of `play_all`, which is called again if its first try took a life for a game."""
        played = play_all()
        return play_all() if self.mistook_lives() else played

    def score(self) -> Score | None:
        """Of the latest game, even one that is cut off. None if there is only the sum of its rewards."""
        return running_score(self.env) if self.steps > 0 else self.endings[-1].score

    def reset(self, **keywords: Any) -> Any:
        if self.steps > 0 and (recorder := find_recorder(self.env)):
            reset(recorder, **keywords)  # or a wrapper that cuts lives would go on with the last game
        self.steps = 0
        return reset(self.env, **keywords)

    def step(self, action: Any) -> Any:
        _, reward, terminated, truncated, info = outcome = step(self.env, action)
        self.steps, self.lost_life = self.steps + 1, False
        if terminated or truncated:
            ending = read_ending(self.env, terminated, info, self.steps, f"step {self.steps}")
            if ending.is_lost_life(self.has_scores):
                if self.steps >= LONGEST_HIDDEN_LIMIT:  # a time limit on each life puts none on the game
                    return outcome
                outcome, (observation, info) = clone(outcome), reset(self.env)
                ending.settle(self.env)
                self.lost_life = ending.is_lost_life(self.has_scores)
                if self.lost_life:
                    return observation, reward, False, False, info
            self.endings.append(ending)
            self.steps = 0
        return outcome
