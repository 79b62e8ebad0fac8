"""The win-rate matrix of a population: each agent plays a match against each other one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from copy import deepcopy
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from refppo.arena.agents import Agent, take_seats
from refppo.arena.games import Game, make_game
from refppo.arena.matches import Schedule, arguments_for, check_population, play_match, tally
from refppo.core.environments import Source
from refppo.core.seeding import seeded_globals
from refppo.errors import InputError
from refppo.workers import ending_workers, processes


def win_rates(
    game: Source, agents: Sequence[Agent], *, workers: int = 1, **schedule: Any
) -> list[list[float]]:
    """The row's score against the column: its share of wins, with a draw as a half. Seats alternate.

    `schedule` takes the fields of `Schedule`. With several workers, the game and agents must be picklable.
    """
    plan = Schedule(**schedule)
    check_population(agents)
    plan = plan.model_copy(update={"env_kwargs": arguments_for(game, agents, plan.env_kwargs)})
    with _seeded_game(game, plan) as trial:
        if (seats := len(trial.possible_agents)) != 2:
            raise InputError(f"a tournament needs a game of 2 seats, and this has {seats}; use benchmark")
        for agent in agents:  # so that one that does not fit is refused at once, even if it is alone
            take_seats(trial, deepcopy([agent, agent]), np.random.default_rng())
    matrix = [[0.5] * len(agents) for _ in agents]
    pairs = list(combinations(range(len(agents)), 2))
    with map_on(workers) as parallel_map:
        matches = [(agents[row], agents[column]) for row, column in pairs]
        scores = parallel_map(partial(_score, game, plan), matches)
        for row, column in pairs:
            matrix[row][column] = next(scores)
            matrix[column][row] = 1 - matrix[row][column]
    return matrix


@contextmanager
def _seeded_game(source: Source, schedule: Schedule) -> Iterator[Game]:
    with seeded_globals(schedule.seed), closing(make_game(source, **schedule.env_kwargs)) as game:
        yield game


def _score(source: Source, schedule: Schedule, pair: Sequence[Agent]) -> float:
    with _seeded_game(source, schedule) as game:
        wins, draws, _ = tally(play_match(game, pair, schedule, rotate=True), agent=0)
    return (wins + draws / 2) / schedule.episodes


@contextmanager
def map_on(workers: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` that runs in this many processes. One worker is this process itself."""
    if workers < 1:
        raise InputError(f"workers is {workers}; give 1 or more")
    if workers == 1:
        yield map
    else:
        with ending_workers(processes(workers)) as executor:
            yield executor.map
