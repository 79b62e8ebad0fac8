"""Make a game from what the user gave, or say why not.

Every game is played through PettingZoo's turn-based interface. In a simultaneous one, the seats choose in
turn and see nothing new until the last has chosen.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from refppo.arena.time_limits import EndlessError, longest_episode
from refppo.arena.whole_games import WholeGames
from refppo.core.environments import Environment, Source, find_function, make_environment
from refppo.errors import InputError
from refppo.extras import require
from refppo.names import import_named, is_module

Game: TypeAlias = Any  # a pettingzoo.AECEnv; the package is optional, and has no types
PETTINGZOO_NAMES = ("pettingzoo.", "atari/", "butterfly/", "classic/", "sisl/")


def module_function(name: str) -> Callable[..., Game]:
    """What makes the game of a module that is laid out as PettingZoo's are."""
    module = import_named(name)
    function: Callable[..., Game] = getattr(module, "env", None) or module.parallel_env
    return function


def make_game(source: Source, /, **keywords: Any) -> Game:
    """One game, from a PettingZoo id, a module, `module:function` or a function."""
    pettingzoo = require("pettingzoo", "pettingzoo pygame-ce scipy")
    try:
        if callable(source):
            function = source
        elif is_module(source):
            function = module_function(source)
        else:
            function = find_function(source) or partial(pettingzoo.make, "aec", source)
        made = function(**keywords)
        if isinstance(made, pettingzoo.ParallelEnv):
            made = pettingzoo.utils.parallel_to_aec(made)
    except Exception as error:
        raise InputError(
            f"cannot make the game {source!r} ({type(error).__name__}: {error}); "
            "give a PettingZoo id, a module or module:function, and arguments that it takes"
        ) from error
    if not isinstance(made, pettingzoo.AECEnv):
        raise InputError(f"got a {type(made).__name__}; give what makes a PettingZoo AECEnv or ParallelEnv")
    return made


def make_task(source: Source, /, **keywords: Any) -> Environment | Game:
    """A Gymnasium environment or a game, whichever the source makes."""
    try:
        return make_environment(source, **keywords)
    except InputError as no_environment:
        try:
            return make_game(source, **keywords)
        except InputError:
            if isinstance(source, str) and (source.startswith(PETTINGZOO_NAMES) or is_module(source)):
                raise
        raise no_environment


class Solo:
    """A Gymnasium environment as a game with one seat. It counts the episodes that it has `cut_off`."""

    agent_selection = "agent"
    possible_agents = (agent_selection,)

    def __init__(self, environment: Environment, max_steps: int | None) -> None:
        self.environment, self.close = WholeGames(environment), environment.close
        self.max_steps, self.longest, self.cut_off = max_steps, longest_episode(environment), 0
        self.observation_space = {self.agent_selection: environment.observation_space}.get
        self.action_space = {self.agent_selection: environment.action_space}.get

    def reset(self, seed: int) -> None:
        observation, info = self.environment.reset(seed=seed)
        self.outcome: tuple[Any, ...] = observation, 0, False, False, info
        self.agents, self.steps = [self.agent_selection], 0

    def last(self) -> tuple[Any, ...]:
        return self.outcome

    def step(self, action: Any) -> None:
        if action is None:
            self.agents.clear()
            return
        observation, reward, terminated, truncated, info = self.environment.step(action)
        self.steps += 1
        if self.steps == (self.max_steps or self.longest) and not (terminated or truncated):
            if not self.max_steps:
                raise EndlessError
            truncated, self.cut_off = True, self.cut_off + 1
        self.outcome = observation, reward, terminated, truncated, info
