"""Many games between the same agents, and who won each."""

import math
from collections.abc import Sequence
from copy import deepcopy
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from refppo.arena.agents import Agent
from refppo.arena.games import Game, Solo
from refppo.arena.play import MAX_STEPS, RETURN, Turn, play_game
from refppo.core.config import Count
from refppo.errors import InputError
from refppo.validation import Checked


class Schedule(Checked):
    episodes: Count = 100
    """Games in each match."""
    seed: Annotated[int, Field(ge=0)] = 0
    """Of the first game. Each later deal has the next."""
    max_steps: Count | None = None
    """The most moves that one seat may make; by default 10,000, or a one-agent task's own limit."""
    env_kwargs: dict[str, Any] = Field(default={})
    """Arguments for the game."""


def check_population(agents: Sequence[Agent]) -> None:
    if not agents:
        raise InputError("the population is empty; give at least one agent")


def play_match(game: Game, agents: Sequence[Agent], schedule: Schedule, rotate: bool) -> NDArray[np.float64]:
    """The returns, [games, agents]. With `rotate`, every agent moves on by one seat after each game."""
    agents = deepcopy(agents)  # so that no match depends on those that the same process played before it
    max_steps = math.inf if isinstance(game, Solo) else schedule.max_steps or MAX_STEPS  # Solo cuts its own
    returns = []
    for number in range(schedule.episodes):
        shift = number if rotate else 0
        order = np.roll(range(len(agents)), shift)
        # Each deal is played from every seat, so that its luck cancels.
        seed = schedule.seed + (number // len(agents) if rotate else number)
        episodes = play_game(game, [agents[index] for index in order], seed, max_steps, Turn.blind)
        returns.append(np.roll([episode.custom_data[RETURN] for episode in episodes], -shift))
    return np.stack(returns)


def tally(returns: NDArray[np.float64], agent: int) -> tuple[int, int, int]:
    """Wins, draws and losses. The highest return wins a game, or draws it if another agent has it too.

    >>> tally(np.array([[1, -1], [0, 0], [2, 1]]), agent=0)
    (2, 1, 0)
    """
    own, best_other = returns[:, agent], np.delete(returns, agent, axis=1).max(axis=1)
    # The same rewards in another order can differ in their sum's last digits.
    signs = np.sign((own - best_other).round(9)).tolist()
    return signs.count(1), signs.count(0), signs.count(-1)
