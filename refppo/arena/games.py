"""Make a game from what the user gave, or say why not.

Every game is played through PettingZoo's turn-based interface. In a simultaneous one, the seats choose in
turn and see nothing new until the last has chosen.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

from refppo.arena.referee import blaming_the_game
from refppo.core.environments import (
    Environment,
    Source,
    as_environment,
    build,
    closed_on_error,
    find_function,
)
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


def _registered(name: str) -> Callable[..., Game] | None:
    """What makes the game of an id, which may follow the module that registers it."""
    if pettingzoo := sys.modules.get("pettingzoo"):
        for kind in "aec", "parallel":
            with suppress(pettingzoo.env_registry.exceptions.PettingZooRegistryError):
                return partial(pettingzoo.make, kind, pettingzoo.spec(kind, name.rpartition(":")[2]).id)
    return None


def make_game(source: Source, /, **keywords: Any) -> Game:
    """One game, from a PettingZoo id, a module, `module:id`, `module:function` or a function."""
    pettingzoo = require("pettingzoo", "pettingzoo pygame-ce scipy")
    try:
        if callable(source):
            function = source
        elif is_module(source):
            function = module_function(source)
        else:  # the last says what is wrong with the id
            function = find_function(source) or _registered(source) or partial(pettingzoo.make, "aec", source)
        made = function(**keywords)
    except Exception as error:
        raise InputError(
            f"cannot make the game {source!r} ({type(error).__name__}: {error}); "
            "give a PettingZoo id, a module or module:function, and arguments that it takes"
        ) from error
    return _as_game(made, pettingzoo)


def _as_game(made: Any, pettingzoo: Any) -> Game:
    from refppo.arena.simultaneous import Simultaneous  # here, since it needs PettingZoo

    with closed_on_error(made), blaming_the_game():
        if not isinstance(made, pettingzoo.AECEnv | pettingzoo.ParallelEnv):
            raise InputError(
                f"got a {type(made).__name__}; give what makes a PettingZoo AECEnv or ParallelEnv"
            )
        if not hasattr(made, "possible_agents"):  # which is optional
            made.reset(seed=0)
            made.possible_agents = list(made.agents)
        for seat in made.possible_agents:  # so that a missing space shows now
            made.observation_space(seat), made.action_space(seat)
        is_turn_based = isinstance(made, pettingzoo.AECEnv)
        return made if is_turn_based else pettingzoo.utils.parallel_to_aec(Simultaneous(made))


def make_task(source: Source, /, **keywords: Any) -> Environment | Game:
    """A Gymnasium environment or a game, whichever the source makes."""
    try:
        made = build(source, **keywords)
    except InputError:
        if isinstance(source, str) and (
            source.startswith(PETTINGZOO_NAMES) or is_module(source) or _registered(source)
        ):
            return make_game(source, **keywords)
        raise
    pettingzoo = sys.modules.get("pettingzoo")
    if pettingzoo and isinstance(made, pettingzoo.AECEnv | pettingzoo.ParallelEnv):
        return _as_game(made, pettingzoo)
    return as_environment(made)
