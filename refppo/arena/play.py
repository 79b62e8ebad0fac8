"""Play one game, and record it as an episode for each seat."""

from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from typing import Any

import numpy as np

from refppo.arena.agents import Agent, ask, take_seats
from refppo.arena.games import Game
from refppo.arena.referee import Referee, Turn
from refppo.core.seeding import seeded_globals
from refppo.episode import Episode
from refppo.errors import InputError

MAX_STEPS = 10_000
# In an episode's custom data: all that the seat got. A seat that never moved has no step to hold a reward.
RETURN = "return"


def check_seat_count(game: Game, agents: Sequence[Agent]) -> None:
    seats = len(game.possible_agents)
    if len(agents) < seats:
        raise InputError(f"too few agents: {len(agents)} for {seats} seats; add more, or repeat one")
    if len(agents) > seats:
        raise InputError(f"too many agents: {len(agents)} for {seats} seats; drop some, or hold a tournament")


def play_game(
    game: Game,
    agents: Sequence[Agent],
    seed: int,
    max_steps: int = MAX_STEPS,
    kept: Callable[[Turn], Turn] = copy,
) -> list[Episode]:
    """Agents and episodes are both in the order of `game.possible_agents`.

    `kept` gives the part of a turn that is recorded.
    """
    check_seat_count(game, agents)
    with seeded_globals(seed):
        seated = take_seats(game, agents, np.random.default_rng(seed))
        episodes = {seat: _blank_episode(game, seat, seed) for seat in seated}
        moves: dict[Any, tuple[Any, Any]] = {}
        referee = Referee(game, seed=seed)
        while not referee.is_over:
            seat, turn = referee.seat, referee.turn
            _record(episodes[seat], moves.get(seat), kept(turn))
            if turn.is_last:
                referee.step(None)
                continue
            if len(episodes[seat]) == max_steps:
                raise InputError(
                    f"the game has not ended after {max_steps} moves of {seat}; "
                    "give it a limit of its own, or raise max_steps"
                )
            action = ask(seated[seat], turn.observation, turn.info)
            # A policy learns from what it sampled, before any clipping, and from how likely that was.
            moves[seat] = deepcopy(getattr(seated[seat], "refppo_decision", (action, None)))
            referee.step(action)
    return list(episodes.values())


def _blank_episode(game: Game, seat: Any, seed: int) -> Episode:
    episode = Episode(f"{seat}-seed{seed}", agent_id=seat)
    episode.observation_space, episode.action_space = game.observation_space(seat), game.action_space(seat)
    episode.custom_data[RETURN] = 0
    return episode


def _record(episode: Episode, move: tuple[Any, Any] | None, turn: Turn) -> None:
    """A move becomes a step only at the seat's next turn, when all that it led to is known."""
    episode.custom_data[RETURN] += turn.reward
    if move is None:
        episode.add_env_reset(turn.observation, turn.info)
    else:
        action, outputs = move
        # The first step also carries whatever the seat got before it had moved.
        reward = turn.reward if len(episode) else episode.custom_data[RETURN]
        episode.add_env_step(turn.observation, action, reward, turn.info, extra_model_outputs=outputs)
    episode.is_terminated, episode.is_truncated = turn.terminated, turn.truncated
