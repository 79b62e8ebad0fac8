"""How well given agents do on given tasks."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from statistics import fmean, stdev
from typing import Any, NamedTuple

import gymnasium

from refppo.arena.agents import Agent
from refppo.arena.games import Game, Solo, make_task
from refppo.arena.matches import Schedule, check_population, play_match, tally
from refppo.arena.play import check_seat_count
from refppo.arena.time_limits import CUT_OFF, EndlessError
from refppo.core.environments import Source
from refppo.core.seeding import seeded_globals
from refppo.errors import InputError
from refppo.extras import require


class Score(NamedTuple):
    """Of one agent on one task."""

    mean_return: float
    interval: tuple[float, float] | None  # 95%, for the mean; None after a single episode
    wins: int | None = None  # these three are for games alone
    draws: int | None = None
    losses: int | None = None
    cut_off: int = 0  # how many one-agent episodes had not ended by max_steps


def benchmark(
    tasks: Sequence[Source], agents: Sequence[Agent], *, every_seat: bool = False, **schedule: Any
) -> list[list[Score]]:
    """For each task, a score for each agent or, if one agent takes `every_seat`, for each seat.

    `schedule` takes the fields of `Schedule`.
    """
    plan = Schedule(**schedule)
    check_population(agents)
    if not tasks:
        raise InputError("there is no task; give at least one")
    if every_seat and len(agents) > 1:
        raise InputError(f"one agent is to fill every seat, but {len(agents)} were given; keep one")
    with ExitStack() as stack:
        games = [stack.enter_context(closing(_as_game(task, plan))) for task in tasks]
        lineups = [[*agents] * len(game.possible_agents) if every_seat else agents for game in games]
        solos = sum(len(game.possible_agents) == 1 for game in games)
        if 0 < solos < len(games):
            raise InputError("one-agent tasks and games are mixed; benchmark each kind apart")
        if solos and len(agents) > 1:
            raise InputError(f"a one-agent task was given {len(agents)} agents; benchmark one at a time")
        for game, lineup in zip(games, lineups):
            check_seat_count(game, lineup)
        return [_play(game, lineup, plan, rotate=not every_seat) for game, lineup in zip(games, lineups)]


def _as_game(source: Source, schedule: Schedule) -> Game:
    with seeded_globals(schedule.seed):
        task = make_task(source, **schedule.env_kwargs)
    return Solo(task, schedule.max_steps) if isinstance(task, gymnasium.Env) else task


def _play(game: Game, lineup: Sequence[Agent], schedule: Schedule, rotate: bool) -> list[Score]:
    play = partial(play_match, game, lineup, schedule, rotate)
    try:
        returns = play()
    except EndlessError:
        game.max_steps = CUT_OFF
        returns = play()
    if isinstance(game, Solo) and game.environment.mistook_lives():
        game.cut_off = 0
        returns = play()
    return _scores(game, returns)


def _scores(game: Game, returns: Any) -> list[Score]:
    columns = returns.T.tolist()
    scores = [
        Score(fmean(own), interval(own), *(tally(returns, agent) if len(columns) > 1 else ()))
        for agent, own in enumerate(columns)
    ]
    return [scores[0]._replace(cut_off=game.cut_off)] if isinstance(game, Solo) else scores


def interval(returns: list[float]) -> tuple[float, float] | None:
    """Student's 95% interval for the mean: mean ± t(0.975, n - 1) * s / sqrt(n).

    >>> [round(end, 3) for end in interval([-1, 1])]  # s / sqrt(n) is 1, and tables give t = 12.706
    [-12.706, 12.706]
    """
    count = len(returns)
    if count == 1:
        return None
    radius = float(require("scipy.special", "scipy").stdtrit(count - 1, 0.975)) * stdev(returns) / count**0.5
    return fmean(returns) - radius, fmean(returns) + radius
