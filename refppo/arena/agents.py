"""An agent is anything with `act(observation)`, or with `act(observation, info)` if it wants the info.

One that has `seated(seat)` is asked, before each game, for a fresh agent to play that seat. Any other is
told of a new game by `reset()`, if it has that. It is deep-copied for each match, for each game of self-play
and for each further seat that it takes, so that no state is shared.
"""

import inspect
import sys
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from random import Random
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium import Space

from refppo.arena.games import Game
from refppo.core.masks import find_masks
from refppo.core.seeding import draw_seed
from refppo.errors import InputError, one_line

Agent: TypeAlias = Any


class Seat(NamedTuple):
    observation_space: Space[Any]
    action_space: Space[Any]
    generator: np.random.Generator  # this seat's own, from the game's seed


class RandomAgent:
    """Takes any legal action, each as likely as the next."""

    space: Space[Any]

    def seated(self, seat: Seat) -> "RandomAgent":
        agent = RandomAgent()
        agent.space = deepcopy(seat.action_space)  # the game and its other seats may draw from theirs
        agent.space.seed(seat.generator.bit_generator.random_raw())
        return agent

    def act(self, observation: Any, info: dict[str, Any]) -> Any:
        if not (masks := find_masks(observation, info)):
            return self.space.sample()
        from refppo.core.actions import action_head  # here, since it loads torch

        head = action_head(self.space)
        legal = head.legal(masks, "the random agent")
        row = [self.space.np_random.choice(np.flatnonzero(part)) for part in legal]
        return head.to_actions(np.array([row]))[0]


class FixedAgent:
    """Always takes the same action, even where the mask forbids it."""

    def __init__(self, action: Any) -> None:
        self.action = action

    def seated(self, seat: Seat) -> "FixedAgent":
        space, action = seat.action_space, self.action
        with suppress(Exception):  # each kind of space raises its own error for a wrong action
            if space.shape:
                action = np.reshape(action, space.shape).astype(space.dtype, casting="same_kind")
            if action in space:
                return FixedAgent(action)
        raise InputError(f"the fixed action {self.action!r} is not in {one_line(space)}; give one that is")

    def act(self, observation: Any) -> Any:
        return self.action


def own_copy(agent: Agent, generator: np.random.Generator) -> Agent:
    """A copy whose random generators are seeded anew, since it would otherwise draw the agent's numbers."""
    copies: dict[int, Any] = {}
    try:
        agent = deepcopy(agent, copies)
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"cannot copy an agent ({error}); give it a __deepcopy__ that shares that part"
        ) from error
    for part in copies.values():
        if isinstance(part, np.random.Generator):
            # In place, and with the seed sequence from which it spawns.
            type(part.bit_generator).__init__(part.bit_generator, draw_seed(generator))
        elif isinstance(part, Random | np.random.RandomState):
            part.seed(draw_seed(generator))
        elif (torch := sys.modules.get("torch")) and isinstance(part, torch.Generator):
            part.manual_seed(draw_seed(generator))
    return agent


def take_seat(
    agent: Agent, spaces: tuple[Any, Any], generator: np.random.Generator, shared: Sequence[Agent] = ()
) -> Agent:
    """The agent, ready for a game. One of `shared` plays elsewhere too, so a copy of it is seated."""
    is_shared = not hasattr(agent, "seated") and any(agent is other for other in shared)
    if hasattr(agent, "seated"):
        agent = agent.seated(Seat(*spaces, *generator.spawn(1)))
    if not hasattr(agent, "act"):
        raise InputError(f"a {type(agent).__name__} is not an agent; give an object with an act method")
    if hasattr(agent, "reset"):  # before the seeding, since it may make a generator
        agent = deepcopy(agent) if is_shared else agent
        agent.reset()
    return own_copy(agent, *generator.spawn(1)) if is_shared else agent


def take_seats(
    game: Game, agents: Sequence[Agent], generator: np.random.Generator, shared: Sequence[Agent] = ()
) -> dict[Any, Agent]:
    """An agent for each of the game's seats, in order. Those in `shared` also play in other games."""
    seated: dict[Any, Agent] = {}
    for name, agent in zip(game.possible_agents, agents):
        spaces = game.observation_space(name), game.action_space(name)
        seated[name] = take_seat(agent, spaces, generator, [*shared, *seated.values()])
    return seated


def ask(agent: Agent, observation: Any, info: dict[str, Any]) -> Any:
    wants_info = "info" in inspect.signature(agent.act).parameters
    action = agent.act(observation, info=info) if wants_info else agent.act(observation)
    if action is None:  # which a game would take for the last step of a seat that is out
        raise InputError(f"{type(agent).__name__}.act gave None; return an action")
    return action
