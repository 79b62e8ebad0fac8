"""Play one game, and record it as an episode for each seat."""

from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from typing import Any, NamedTuple

import numpy as np

from refppo.arena.agents import Agent, ask, take_seats
from refppo.arena.games import Game, Solo
from refppo.core.environments import read_reward
from refppo.core.masks import MASK
from refppo.core.seeding import seeded_globals
from refppo.episode import Episode
from refppo.errors import InputError

MAX_STEPS = 10_000
# In an episode's custom data: all that the seat got. A seat that never moved has no step to hold a reward.
RETURN = "return"


class Turn(NamedTuple):
    """What the seat that is to move sees. Each seat gets one last turn, with no move, when it is out."""

    observation: Any
    reward: float  # all that it got since its last turn, on its own move and on the others'
    terminated: bool
    truncated: bool
    info: dict[str, Any]

    def blind(self) -> "Turn":
        """All that a score needs. The frames of a long episode could fill the memory."""
        return self._replace(observation=None, info={})

    @property
    def is_last(self) -> bool:
        return self.terminated or self.truncated


def read_turn(game: Game) -> Turn:
    """A copy, since a game may write to the same arrays again. A game's mask goes into the info."""
    observation, reward, terminated, truncated, info = deepcopy(game.last())
    # A one-agent task is played here just as it was trained.
    if isinstance(observation, dict) and MASK in observation and not isinstance(game, Solo):
        info[MASK] = observation[MASK]
    return Turn(observation, read_reward(reward, f"seat {game.agent_selection}"), terminated, truncated, info)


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
    max_steps: float = MAX_STEPS,
    kept: Callable[[Turn], Turn] = copy,
) -> list[Episode]:
    """Agents and episodes are both in the order of `game.possible_agents`.

    `kept` gives the part of a turn that is recorded.
    """
    check_seat_count(game, agents)
    with seeded_globals(seed):
        episodes = _play(game, agents, seed, max_steps, kept)
    if isinstance(game, Solo) and (score := game.environment.score()):
        episodes[0].custom_data[RETURN] = score.total_reward
    return episodes


def _play(
    game: Game, agents: Sequence[Agent], seed: int, max_steps: float, kept: Callable[[Turn], Turn]
) -> list[Episode]:
    seated = take_seats(game, agents, np.random.default_rng(seed))
    episodes = {seat: _blank_episode(game, seat, seed) for seat in seated}
    moves: dict[Any, tuple[Any, Any]] = {}
    game.reset(seed=seed)
    while game.agents:
        seat, turn = game.agent_selection, read_turn(game)
        _record(episodes[seat], moves.get(seat), kept(turn))
        if turn.is_last:
            game.step(None)
            continue
        if len(episodes[seat]) == max_steps:
            raise InputError(
                f"the game has not ended after {max_steps} moves of {seat}; "
                "give it a limit of its own, or raise max_steps"
            )
        action = ask(seated[seat], turn.observation, turn.info)
        # A policy learns from what it sampled, before any clipping, and from how likely that was.
        moves[seat] = deepcopy(getattr(seated[seat], "refppo_decision", (action, None)))
        game.step(action)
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
