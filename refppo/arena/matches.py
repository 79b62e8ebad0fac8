"""Many games between the same agents, and who won each."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from refppo.arena.agents import Agent, own_copy
from refppo.arena.games import Game
from refppo.arena.play import MAX_STEPS, RETURN, play_game
from refppo.arena.referee import Turn
from refppo.core.environments import Source
from refppo.errors import InputError
from refppo.validation import Checked, Count


class Schedule(Checked):
    episodes: Count = 100
    """Games in each match."""
    seed: Annotated[int, Field(ge=0)] = 0
    """The first seed. Each later deal, which is a seed played from every seat, has the next."""
    max_steps: Count | None = None
    """The most moves that one seat may make; by default 10,000, or a one-agent task's own limit."""
    env_kwargs: dict[str, Any] = Field(default={})
    """Arguments for the game."""


def check_population(agents: Sequence[Agent]) -> None:
    if not agents:
        raise InputError("the population is empty; give at least one agent")


def arguments_for(task: Source, agents: Sequence[Agent], given: dict[str, Any]) -> dict[str, Any]:
    """The env_kwargs with which the agents trained on this task, overridden by those that are given."""
    tasks: list[tuple[str, dict[str, Any]]] = [
        agent.refppo_task for agent in agents if hasattr(agent, "refppo_task")
    ]
    first, *others = [own | given for name, own in tasks if _bare(name) == _bare(str(task))] or [given]
    for other in others:
        if other != first:
            raise InputError(
                f"one run trained on {task} with {first}, and another with {other}; choose with --env-kwargs"
            )
    return first


def _bare(name: str) -> str:
    """What the names of one task have in common.

    >>> {_bare(name) for name in ["classic/rps-v2", "classic/rps", "pettingzoo.classic.rps_v2:parallel_env"]}
    {'rps'}
    """
    name = re.sub(r":(raw_|parallel_)?env$", "", name)
    return re.sub(r"^.*[/.:](?=\w+[-_]v\d+$)|^.*/|[-_]v\d+$", "", name)


def play_match(game: Game, agents: Sequence[Agent], schedule: Schedule, rotate: bool) -> NDArray[np.float64]:
    """The returns, [games, agents]. With `rotate`, every agent moves on by one seat after each game."""
    # So that no match depends on those that the same process played before it.
    agents = own_copy(agents, np.random.default_rng(schedule.seed))
    max_steps, returns = schedule.max_steps or MAX_STEPS, []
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
