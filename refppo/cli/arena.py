"""The commands that set agents to play."""

import json as json_format
from pathlib import Path
from typing import Any

from rich.cells import cell_len, set_cell_size

from refppo import pictures
from refppo.arena import heat_map
from refppo.arena.agents import Agent, FixedAgent, RandomAgent
from refppo.arena.benchmark import Score
from refppo.arena.benchmark import benchmark as score_agents
from refppo.arena.matches import Schedule
from refppo.arena.tournament import win_rates
from refppo.cli.parser import read_pairs
from refppo.errors import InputError
from refppo.runs.config_files import read_value

USUAL = Schedule()


def tournament(
    game: str,
    agents: list[str],
    *,
    episodes: int = USUAL.episodes,
    seed: int = USUAL.seed,
    max_steps: int = USUAL.max_steps,
    env_kwargs: list[str] | None = None,
    stochastic: bool = False,
    encoder: str | None = None,
    workers: int = 1,
    plot: Path | None = None,
    json: bool = False,
) -> int:
    """Play every pair of AGENTS at GAME, and print the score of each row against each column.

    GAME is a PettingZoo id (classic/rps_v2), a module (pettingzoo.classic.rps_v2) or module:function.
    An agent is a run's folder, random, or fixed:ACTION. Seats alternate, and a draw counts a half.

    --episodes    games for each pair; by default 100
    --seed        of the first game; each later deal has the next
    --max-steps   give up on a game in which a seat needs more moves; by default 10000
    --env-kwargs  arguments for the game, as key=value; a run's own are not used
    --stochastic  runs sample their actions as in training, instead of taking the likeliest
    --encoder     the runs' encoder, if it has moved or is in an installed package
    --workers     processes to play in; the numbers do not depend on it
    --plot        draw a heat map, to a .png or .svg file
    --json        print the result as JSON
    """
    figure = heat_map.blank_figure(plot) if plot else None
    players = [_make_agent(name, stochastic, encoder) for name in agents]
    matrix = win_rates(game, players, workers=workers, **_schedule(episodes, seed, max_steps, env_kwargs))
    if plot:
        heat_map.draw(figure, agents, matrix)
        pictures.save(figure, plot)
    if json:
        print(json_format.dumps({"game": game, "agents": agents, "episodes": episodes, "matrix": matrix}))
    else:
        rows = [[name, *(f"{score:.3f}" for score in row)] for name, row in zip(agents, matrix)]
        _print_table(["", *agents], rows)
    return 0


def benchmark(
    tasks: str,
    agents: list[str],
    *,
    every_seat: bool = False,
    episodes: int = USUAL.episodes,
    seed: int = USUAL.seed,
    max_steps: int = USUAL.max_steps,
    env_kwargs: list[str] | None = None,
    stochastic: bool = False,
    encoder: str | None = None,
    json: bool = False,
) -> int:
    """Score AGENTS on TASKS: Gymnasium environments or PettingZoo games, with commas between them.

    An agent is a run's folder, random, or fixed:ACTION. Give one for each seat; they take the seats in turn.

    --every-seat  put one agent in every seat, and score each seat
    --episodes    for each task; by default 100
    --seed        of the first episode; each later deal has the next
    --max-steps   cut off a one-agent episode here, or give up on a game; by default 10000
    --env-kwargs  arguments for the tasks, as key=value; a run's own are not used
    --stochastic  runs sample their actions as in training, instead of taking the likeliest
    --encoder     the runs' encoder, if it has moved or is in an installed package
    --json        print the result as JSON
    """
    names, schedule = tasks.split(","), _schedule(episodes, seed, max_steps, env_kwargs)
    players = [_make_agent(name, stochastic, encoder) for name in agents]
    results = [
        (task, f"{agents[0]} in seat {place}" if every_seat else agents[place], score)
        for task, scores in zip(names, score_agents(names, players, every_seat=every_seat, **schedule))
        for place, score in enumerate(scores)
    ]
    if json:
        records = [{"task": task, "agent": agent, **score._asdict()} for task, agent, score in results]
        print(json_format.dumps({"episodes": episodes, "scores": records}))
    else:
        rows = [[task, agent, *_cells(score)] for task, agent, score in results]
        heading = ["task", "agent", "mean return", "95% interval", "wins", "draws", "losses"]
        _print_table(heading[: len(rows[0])], rows)
        for task, _, score in results:
            if score.cut_off:
                print(f"{task}: {score.cut_off} of {episodes} episodes were cut off at --max-steps")
    return 0


def _make_agent(name: str, stochastic: bool, encoder: str | None) -> Agent:
    if name == "random":
        return RandomAgent()
    if name.startswith("fixed:"):
        return FixedAgent(read_value(name.removeprefix("fixed:")))
    if not Path(name).exists():
        raise InputError(f"there is no agent {name!r}; give a run's folder, random or fixed:ACTION")
    from refppo.runs.agent import load  # here, since it loads torch

    return load(name, stochastic=stochastic, encoder=encoder)


def _schedule(episodes: int, seed: int, max_steps: int, env_kwargs: list[str] | None) -> dict[str, Any]:
    keywords = read_pairs(env_kwargs or [])
    return {"episodes": episodes, "seed": seed, "max_steps": max_steps, "env_kwargs": keywords}


def _cells(score: Score) -> list[str]:
    mean, interval, *counts, _ = score
    span = " to ".join(f"{end:.3f}" for end in interval) if interval else "unknown"
    return [f"{mean:.3f}", span, *(str(count) for count in counts if count is not None)]


def _print_table(heading: list[str], rows: list[list[str]]) -> None:
    """Plain text, so that no name is read as markup or shortened to fit the terminal."""
    table = [heading, *rows]
    widths = [max(map(cell_len, column)) for column in zip(*table)]
    for row in table:
        print("  ".join(map(set_cell_size, row, widths)).rstrip())
