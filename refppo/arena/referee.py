"""Take a game through its turns, and refuse one that breaks PettingZoo's API.

The reward from `last()` must equal what `rewards` has given the seat since its previous turn, unless
`rewards` is always 0. A finished seat must leave `agents` with its `step(None)`, neither sooner nor later.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from traceback import walk_tb
from typing import Any, NamedTuple

from refppo.core.environments import read_reward
from refppo.core.masks import MASK
from refppo.errors import InputError

MISMATCHES = AttributeError, KeyError, NotImplementedError, TypeError
is_close = partial(math.isclose, rel_tol=1e-4, abs_tol=1e-4)  # as sums in float32 are


class Turn(NamedTuple):
    """What the seat that is to move sees. Each seat gets one last turn, with no move, when it is out."""

    observation: Any
    reward: float  # all that it got since its last turn, on its own move and on the others'
    terminated: bool
    truncated: bool
    info: dict[str, Any]

    def blind(self) -> "Turn":
        """The turn without its observation and info. The frames of a long episode could fill the memory."""
        return self._replace(observation=None, info={})

    @property
    def is_last(self) -> bool:
        return self.terminated or self.truncated


def broken(cause: str) -> InputError:
    return InputError(f"the game breaks PettingZoo's API: {cause}")


@contextmanager
def blaming_the_game() -> Iterator[None]:
    """For an error in the code that relies on the API. One in the game's own code keeps its traceback."""
    try:
        yield
    except MISMATCHES as error:
        *_, (frame, _) = walk_tb(error.__traceback__)
        if frame.f_globals["__name__"].startswith(("pettingzoo.utils.", "refppo.")):
            raise broken(f"{error!r} in {frame.f_code.co_name}(); try it with pettingzoo.test") from error
        raise


class Referee:
    """Resets and runs one game. `seat` is to move, and sees `turn`. Both stay when the game is over."""

    def __init__(self, game: Any, **reset: Any) -> None:
        self.game, self.is_over = game, False
        self.waiting: set[Any] = set()  # the seats that have not had their last turn
        self.owed: dict[Any, float] = defaultdict(float)  # by `rewards`, since each seat's last turn
        self.latest: dict[Any, float] = {}  # the rewards of the latest move
        self.echoes: dict[Any, float] = defaultdict(float)  # the same again, on a step that was no move
        self.has_rewards = False  # some games leave `rewards` at 0, and report through last() alone
        with blaming_the_game():
            game.reset(**reset)
            if not game.agents:
                raise broken("it has no agents after reset()")
            self._read()

    def step(self, action: Any) -> None:
        """On a seat's last turn, the action is None."""
        with blaming_the_game():
            self.game.step(action)
            if self.turn.is_last:
                if self.seat in self.game.agents:
                    raise broken(f"{self.seat} is still in agents after step(None); call _was_dead_step")
                self.waiting.remove(self.seat)
            for seat in self.waiting.difference(self.game.agents):
                raise broken(f"{seat} left agents before its last turn; let _was_dead_step remove it")
            self._count({seat: read_reward(each, f"seat {seat}") for seat, each in self.game.rewards.items()})
            self.is_over = not self.game.agents
            if not self.is_over:
                self._read()

    def _count(self, rewards: dict[Any, float]) -> None:
        """Some games leave a move's rewards in place while seats leave, and add them up again each time."""
        if not self.turn.is_last:
            self.latest = rewards
        is_echo = self.turn.is_last and rewards.items() <= self.latest.items()
        for seat, reward in rewards.items():
            (self.echoes if is_echo else self.owed)[seat] += reward
        self.has_rewards |= any(rewards.values())

    def _read(self) -> None:
        """A copy, since a game may write to the same arrays again. A mask goes into the info."""
        self.seat = seat = self.game.agent_selection
        self.waiting.update(self.game.agents)
        if seat not in self.game.agents:
            raise broken(f"agent_selection is {seat}, which is not in agents")
        for new in self.waiting.difference(self.game.possible_agents):
            raise InputError(f"{new} has joined the game; list every seat in its possible_agents")
        observation, reward, terminated, truncated, info = deepcopy(self.game.last())
        reward, owed, echo = read_reward(reward, f"seat {seat}"), self.owed[seat], self.echoes[seat]
        del self.owed[seat], self.echoes[seat]
        if is_close(reward, owed + echo):
            reward -= echo
        if self.has_rewards and not is_close(reward, owed):
            raise broken(
                f"last() gives {seat} a reward of {reward:g}, but `rewards` gave it {owed:g} since its turn; "
                "each step must zero the mover's _cumulative_rewards, set rewards, and _accumulate_rewards()"
            )
        if isinstance(observation, dict) and MASK in observation:
            info[MASK] = observation[MASK]
        self.turn = Turn(observation, reward, terminated, truncated, info)
