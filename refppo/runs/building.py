"""From the names in a run's settings to environments, encoders and signals."""

import inspect
import site
import sysconfig
from functools import partial
from importlib import import_module
from typing import Any

import gymnasium
import numpy as np
from torch import nn

from refppo.arena.agents import Seat
from refppo.arena.games import is_module, module_function
from refppo.arena.self_play import Pool, make_single
from refppo.core.borrow import seeded_torch
from refppo.core.environments import Environment, find_function
from refppo.core.observations import one_line
from refppo.core.signals import Signal
from refppo.core.trainer import Trainer, with_seed
from refppo.curiosity import Curiosity
from refppo.errors import InputError
from refppo.runs.settings import Settings


def find(name: str) -> Any:
    try:
        module, attribute = name.split(":")
        return getattr(import_module(module), attribute)
    except Exception as error:
        raise InputError(f"cannot import {name!r} ({error!r}); give module:name, from its folder") from error


def make_signal(name: str) -> Signal:
    kind = find(name)
    if not (inspect.isclass(kind) and issubclass(kind, Signal)):
        raise InputError(f"{name} is not a subclass of refppo.Signal")
    try:
        return kind()
    except Exception as error:
        raise InputError(f"{name}() failed with {error!r}; a signal named here gets no arguments") from error


def make_trainer(settings: Settings) -> Trainer:
    config = with_seed(settings)
    with seeded_torch(np.random.default_rng(config.seed)):  # a signal may build its layers at once
        signals = [make_signal(name) for name in settings.signals]
    if settings.curiosity:
        numbers = settings.curiosity_gamma, settings.curiosity_eta, settings.curiosity_beta
        signals.append(Curiosity(settings.curiosity, *numbers))
    encoder = find(settings.encoder) if settings.encoder else None
    environment = partial(make_single, settings.env, Pool(settings.pool_size), **settings.env_kwargs)
    return Trainer(environment, config, signals=signals, encoder=encoder)


def _form(space: gymnasium.Space[Any]) -> Any:
    """What a network sees of a space. The bounds of observations may change with the task."""
    if isinstance(space, gymnasium.spaces.Dict):
        return [(key, _form(part)) for key, part in space.items()]
    if isinstance(space, gymnasium.spaces.Tuple):
        return [_form(part) for part in space]
    return space.shape if isinstance(space, gymnasium.spaces.Box) else space


def check_spaces(environment: Environment | Seat, spaces: tuple[Any, Any]) -> None:
    found = environment.observation_space, environment.action_space
    if _form(found[0]) != _form(spaces[0]) or found[1] != spaces[1]:
        raise InputError(
            f"the environment has the spaces {one_line(found)}, but the policy needs {one_line(spaces)}"
        )


def check_stored_name(name: str, flag: str) -> None:
    """A run's folder may come from a stranger, whose `environment` could be subprocess:run with arguments."""
    try:
        is_other_game = is_module(name) and not name.startswith("pettingzoo.")
        function = module_function(name) if is_other_game else find_function(name)
    except Exception:
        return  # using the name will say what is wrong
    if function is None or (inspect.isclass(function) and issubclass(function, gymnasium.Env | nn.Module)):
        return
    home = getattr(inspect.getmodule(function), "__file__", None)
    libraries = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
    if home is None or home.startswith(libraries):
        raise InputError(
            f"this run asks to call {name}, which is not your own code; to allow that, give it as {flag}"
        )
