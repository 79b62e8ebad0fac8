"""An agent is anything with `act(observation)`, or with `act(observation, info)` if it wants the info.

One that has `seated(seat)` is asked, before each game, for a fresh agent to play that seat. Any other is
told of a new game by `reset()`, if it has that.
"""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium import Space

from refppo.arena.games import Game
from refppo.core.masks import find_masks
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
        with suppress(Exception):  # each kind of space has its own way to fail on a misfit
            if space.shape:
                action = np.reshape(action, space.shape).astype(space.dtype, casting="same_kind")
            if action in space:
                return FixedAgent(action)
        raise InputError(f"the fixed action {self.action!r} is not in {one_line(space)}; give one that is")

    def act(self, observation: Any) -> Any:
        return self.action


def take_seats(game: Game, agents: Sequence[Agent], generator: np.random.Generator) -> dict[Any, Agent]:
    """An agent for each of the game's seats, in order, with a blank memory that no other seat shares."""
    seated: dict[Any, Agent] = {}
    for name, agent in zip(game.possible_agents, agents):
        if hasattr(agent, "seated"):
            [own] = generator.spawn(1)
            agent = agent.seated(Seat(game.observation_space(name), game.action_space(name), own))
        elif any(agent is other for other in seated.values()):
            agent = deepcopy(agent)
        if not hasattr(agent, "act"):
            raise InputError(f"a {type(agent).__name__} is no agent; give an object with an act method")
        if hasattr(agent, "reset"):
            agent.reset()
        seated[name] = agent
    return seated


def ask(agent: Agent, observation: Any, info: dict[str, Any]) -> Any:
    wants_info = "info" in inspect.signature(agent.act).parameters
    action = agent.act(observation, info=info) if wants_info else agent.act(observation)
    if action is None:  # which a game would take for the last step of a seat that is out
        raise InputError(f"{type(agent).__name__}.act gave None; return an action")
    return action
