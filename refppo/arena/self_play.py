"""A game and a pool of frozen opponents, as an ordinary environment."""

from copy import deepcopy
from typing import Any

import gymnasium

from refppo.arena.agents import Agent, RandomAgent, ask, take_seats
from refppo.arena.games import Game, make_task
from refppo.arena.play import MAX_STEPS
from refppo.arena.referee import Referee, Turn
from refppo.core.environments import Environment, Source, closed_on_error
from refppo.errors import InputError

POOL_SIZE = 5
DEALS = 100


class Pool:
    """The latest `size` snapshots, oldest first."""

    def __init__(self, size: int = POOL_SIZE) -> None:
        if size < 1:
            raise InputError(f"the pool's size is {size}; give 1 or more")
        self.size = size
        self.members: tuple[Agent, ...] = ()

    def add(self, agent: Agent) -> None:
        """Take a snapshot, which later learning leaves alone."""
        self.members = (*self.members, deepcopy(agent))[-self.size :]


class SelfPlay(gymnasium.Env[Any, Any]):
    """The learner takes one seat. Each other seat gets a member of the pool or, with none, the random agent.

    An episode follows from its seed, the learner's actions and `candidates`, the pool as it was at the reset.
    """

    def __init__(self, game: Game, pool: Pool) -> None:
        first, *others = [
            (game.observation_space(seat), game.action_space(seat)) for seat in game.possible_agents
        ]
        if any(spaces != first for spaces in others):
            raise InputError(
                "the game's seats differ in their spaces; self-play needs them alike, so pad them"
            )
        self.observation_space, self.action_space = first
        self.game, self.pool = game, pool
        self.metadata, self.render_mode = getattr(game, "metadata", {}), getattr(game, "render_mode", None)
        self.redeals = True  # a trainer cannot take an episode that is over at its reset
        self.deal = -1  # the latest game's seed
        # To replay an episode, put its candidates here. The next reset uses them in place of the pool.
        self.replayed: list[tuple[Agent, ...]] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Consecutive seeds give the learner consecutive seats. With no seed, the game gets the next."""
        super().reset(seed=seed)
        self.candidates = self.replayed.pop() if self.replayed else self.pool.members
        candidates = self.candidates or (RandomAgent(),)
        first = self.deal + 1 if seed is None else seed
        for deal in range(first, first + DEALS):
            self.deal, self.referee = deal, Referee(self.game, seed=deal, options=options)
            self.seat = self.game.agents[deal % len(self.game.agents)]
            drawn = [candidates[self.np_random.choice(len(candidates))] for _ in self.game.possible_agents]
            self.opponents = take_seats(self.game, drawn, self.np_random, shared=candidates)
            turn = self._await_turn()
            if not (turn.is_last and self.redeals):
                self.early_reward = turn.reward
                return turn.observation, turn.info
        raise InputError(f"{DEALS} games in a row ended before the learner had moved; check the game's rules")

    def step(self, action: Any) -> Turn:
        self.referee.step(action)
        turn = self._await_turn()
        reward, self.early_reward = self.early_reward + turn.reward, 0
        return turn._replace(reward=reward)

    def _await_turn(self) -> Turn:
        for _ in range(MAX_STEPS):
            seat, turn = self.referee.seat, self.referee.turn
            if seat == self.seat:
                return turn
            self.referee.step(
                None if turn.is_last else ask(self.opponents[seat], turn.observation, turn.info)
            )
        raise InputError(
            f"{self.seat} has had no turn for {MAX_STEPS} moves; check the game's agent_selection"
        )

    def render(self) -> Any:
        return self.game.render()

    def close(self) -> None:
        self.game.close()


def make_single(source: Source, pool: Pool, /, **keywords: Any) -> Environment:
    """An environment for one learner: the source's own, or its game against the pool."""
    task = make_task(source, **keywords)
    with closed_on_error(task):
        return task if isinstance(task, gymnasium.Env) else SelfPlay(task, pool)
