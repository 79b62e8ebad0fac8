"""How well given agents do on given tasks."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from copy import deepcopy
from statistics import fmean
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from refppo.arena.agents import Agent, ask, own_copy, take_seat
from refppo.arena.games import Game, make_task
from refppo.arena.matches import Schedule, arguments_for, check_population, play_match, tally
from refppo.arena.play import check_seat_count
from refppo.arena.whole_games import CUT_OFF, EndlessError, WholeGames, longest_episode
from refppo.core.environments import Source, read_reward
from refppo.core.seeding import seeded_globals
from refppo.errors import InputError
from refppo.intervals import Interval, mean_interval


class Score(NamedTuple):
    """Of one agent on one task."""

    mean_return: float
    interval: Interval  # for the mean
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
        games: list[Game] = []
        for task in tasks:
            with seeded_globals(plan.seed):
                made = make_task(task, **arguments_for(task, agents, plan.env_kwargs))
            games.append(stack.enter_context(closing(made)))
        if all(isinstance(game, gymnasium.Env) for game in games):
            if len(agents) > 1:
                raise InputError(f"a one-agent task was given {len(agents)} agents; benchmark one at a time")
            return [[_score_alone(WholeGames(game), agents[0], plan)] for game in games]
        if any(isinstance(game, gymnasium.Env) for game in games):
            raise InputError("one-agent tasks and games are mixed; benchmark them separately")
        lineups = [[*agents] * len(game.possible_agents) if every_seat else agents for game in games]
        for game, lineup in zip(games, lineups):
            check_seat_count(game, lineup)
        return [_score_match(game, lineup, plan, not every_seat) for game, lineup in zip(games, lineups)]


def _score_match(game: Game, lineup: Sequence[Agent], schedule: Schedule, rotate: bool) -> list[Score]:
    returns, scores = play_match(game, lineup, schedule, rotate), []
    for agent, own in enumerate(returns.T.tolist()):
        # The games of a deal share its luck, so each whole deal counts as one sample.
        size = len(lineup) if rotate else 1
        deals = [fmean(own[end - size : end]) for end in range(size, len(own) + 1, size)]
        outcomes = tally(returns, agent) if len(lineup) > 1 else ()
        scores.append(Score(fmean(own), mean_interval(deals), *outcomes))
    return scores


def _score_alone(task: WholeGames, agent: Agent, schedule: Schedule) -> Score:
    def play_all() -> list[tuple[float, bool]]:
        player = own_copy(agent, np.random.default_rng(schedule.seed))
        seeds = range(schedule.seed, schedule.seed + schedule.episodes)
        return [_play_alone(task, player, seed, schedule.max_steps) for seed in seeds]

    try:
        returns, cuts = zip(*task.play_whole(play_all))
    except EndlessError:
        return _score_alone(task, agent, schedule.model_copy(update={"max_steps": CUT_OFF}))
    return Score(fmean(returns), mean_interval(returns), cut_off=sum(cuts))


def _play_alone(task: WholeGames, agent: Agent, seed: int, max_steps: int | None) -> tuple[float, bool]:
    """An episode's return, and whether it was cut off."""
    spaces, limit = (task.observation_space, task.action_space), max_steps or longest_episode(task)
    with seeded_globals(seed):
        agent = take_seat(agent, spaces, np.random.default_rng(seed))
        (observation, info), rewards = task.reset(seed=seed), list[float]()
        while len(rewards) < limit:
            observation, reward, *ending, info = task.step(ask(agent, *deepcopy((observation, info))))
            rewards.append(read_reward(reward, f"seed {seed}, step {len(rewards)}"))
            if any(ending):
                break
            if task.lost_life and hasattr(agent, "reset"):
                agent.reset()  # as in training
    if not (any(ending) or max_steps):
        raise EndlessError
    score = task.score()
    return score.total_reward if score else sum(rewards), not any(ending)
