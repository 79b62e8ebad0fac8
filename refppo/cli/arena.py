"""The commands that score agents: tournament and benchmark."""

import json as json_format
from pathlib import Path
from typing import Annotated, Any

from refppo import pictures
from refppo.arena import heat_map
from refppo.arena.agents import Agent, FixedAgent, RandomAgent
from refppo.arena.benchmark import Score
from refppo.arena.benchmark import benchmark as score_agents
from refppo.arena.matches import Schedule, arguments_for
from refppo.arena.tournament import win_rates
from refppo.cli.parser import Result, read_pairs
from refppo.cli.tables import table
from refppo.errors import InputError
from refppo.intervals import FEWEST_FOR_MEAN
from refppo.runs.config_files import read_value

USUAL = Schedule()
Agents = Annotated[list[str], "Each is a run's folder, random, or fixed:ACTION."]
Seed = Annotated[int, "The first seed. Later episodes or deals count up from it."]
MaxSteps = Annotated[int | None, Schedule.model_fields["max_steps"].description]
Arguments = Annotated[
    list[str] | None,
    "Arguments for the game or task, as key=value; they replace those that a run trained with.",
]
Stochastic = Annotated[bool, "Runs sample their actions as in training, instead of acting deterministically."]
Encoder = Annotated[str | None, "The runs' encoder, as module:function, if it has moved or is not trusted."]
Json = Annotated[bool, "Print the result as JSON."]


def tournament(
    game: Annotated[str, "A PettingZoo id (classic/rps_v2), a game's module, or module:function."],
    agents: Agents,
    *,
    episodes: Annotated[int, "The number of games that each pair plays."] = USUAL.episodes,
    seed: Seed = USUAL.seed,
    max_steps: MaxSteps = None,
    env_kwargs: Arguments = None,
    stochastic: Stochastic = False,
    encoder: Encoder = None,
    workers: Annotated[int, "The number of processes, which does not affect the result."] = 1,
    plot: Annotated[Path | None, "Draw a heat map, to a .png or .svg file."] = None,
    json: Json = False,
) -> Result:
    """Print the win-rate matrix of agents on a two-player game.

    An entry is the row's share of wins against the column. Seats alternate, and a draw counts as half a win.
    Unless you add --stochastic, two runs repeat the same games if the game has no randomness of its own.
    """
    figure = heat_map.blank_figure(plot) if plot else None
    players = [_make_agent(name, stochastic, encoder) for name in agents]
    schedule = _schedule(episodes, seed, max_steps, env_kwargs)
    matrix = win_rates(game, players, workers=workers, **schedule)
    arguments = arguments_for(game, players, schedule["env_kwargs"])
    if plot:
        heat_map.draw(figure, agents, matrix)
        pictures.save(figure, plot)
    if json:
        facts = {"game": game, "env_kwargs": arguments, "agents": agents, "episodes": episodes}
        return Result(json_format.dumps({**facts, "matrix": matrix}))
    rows = [[name, *(f"{score:.3f}" for score in row)] for name, row in zip(agents, matrix)]
    return Result("\n".join([*table(["", *agents], rows), *_argument_lines({game: arguments}, players)]))


def benchmark(
    tasks: Annotated[str, "Gymnasium environments or PettingZoo games, with commas between them."],
    agents: Agents,
    *,
    every_seat: Annotated[bool, "Put one agent in every seat, and score each seat."] = False,
    episodes: Annotated[int, "The number of episodes for each task."] = USUAL.episodes,
    seed: Seed = USUAL.seed,
    max_steps: MaxSteps = None,
    env_kwargs: Arguments = None,
    stochastic: Stochastic = False,
    encoder: Encoder = None,
    json: Json = False,
) -> Result:
    """Score agents on tasks or games.

    Give one agent for each seat (player) of a game. The agents change seats after each game, and the games
    that share a seed are called a deal.
    """
    names, schedule = tasks.split(","), _schedule(episodes, seed, max_steps, env_kwargs)
    players = [_make_agent(name, stochastic, encoder) for name in agents]
    results = [
        (task, f"{agents[0]} in seat {place}" if every_seat else agents[place], score)
        for task, scores in zip(names, score_agents(names, players, every_seat=every_seat, **schedule))
        for place, score in enumerate(scores)
    ]
    arguments = {task: arguments_for(task, players, schedule["env_kwargs"]) for task in names}
    if json:
        records = [
            {"task": task, "env_kwargs": arguments[task], "agent": agent, **score._asdict()}
            for task, agent, score in results
        ]
        return Result(json_format.dumps({"episodes": episodes, "scores": records}))
    rows = [[task, agent, *_cells(score)] for task, agent, score in results]
    heading = ["task", "agent", "mean return", "95% interval", "wins", "draws", "losses"]
    notes = [
        f"{task}: {score.cut_off} of {episodes} episodes were cut off before they had ended"
        for task, _, score in results
        if score.cut_off
    ]
    if not all(score.interval for *_, score in results):
        notes.append(
            f"An interval needs {FEWEST_FOR_MEAN} episodes or deals, with returns that differ. "
            "A deal is one seed, played from every seat."
        )
    return Result(
        "\n".join([*table(heading[: len(rows[0])], rows), *_argument_lines(arguments, players), *notes])
    )


def _argument_lines(arguments: dict[str, dict[str, Any]], players: list[Agent]) -> list[str]:
    lines = [f"{task} was made with {json_format.dumps(own)}" for task, own in arguments.items() if own]
    for player in players:
        name, own = getattr(player, "refppo_task", (None, None))
        if own and not any(arguments_for(task, [player], {}) for task in arguments):
            lines.append(
                f"A run trained on {name} with {json_format.dumps(own)}; other tasks do not get these"
            )
    return lines


def _make_agent(name: str, stochastic: bool, encoder: str | None) -> Agent:
    if name == "random":
        return RandomAgent()
    if name.startswith("fixed:"):
        return FixedAgent(read_value(name.removeprefix("fixed:")))
    if not Path(name).exists():
        raise InputError(f"there is no agent {name!r}; give a run's folder, random or fixed:ACTION")
    from refppo.runs.agent import load  # here, since it loads torch

    return load(name, stochastic=stochastic, encoder=encoder)


def _schedule(
    episodes: int, seed: int, max_steps: int | None, env_kwargs: list[str] | None
) -> dict[str, Any]:
    keywords = read_pairs(env_kwargs or [])
    return {"episodes": episodes, "seed": seed, "max_steps": max_steps, "env_kwargs": keywords}


def _cells(score: Score) -> list[str]:
    mean, interval, *counts, _ = score
    span = " to ".join(f"{end:.3f}" for end in interval) if interval else "unknown"
    return [f"{mean:.3f}", span, *(str(count) for count in counts if count is not None)]
