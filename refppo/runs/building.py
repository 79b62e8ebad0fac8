"""From the names in a run's settings to environments, encoders and signals."""

import inspect
from functools import partial
from typing import Any

import gymnasium

from refppo.arena.agents import Seat
from refppo.arena.self_play import Pool, make_single
from refppo.core.environments import Environment
from refppo.core.seeding import seeded_globals
from refppo.core.signals import Signal
from refppo.core.trainer import with_seed
from refppo.curiosity import Curiosity
from refppo.errors import InputError, one_line
from refppo.names import find
from refppo.runs.replay import ReplayableTrainer
from refppo.runs.settings import Settings


def make_signal(name: str) -> Signal:
    kind = find(name)
    if not (inspect.isclass(kind) and issubclass(kind, Signal)):
        raise InputError(f"{name} is not a subclass of refppo.Signal")
    try:
        return kind()
    except Exception as error:
        raise InputError(f"{name}() failed with {error!r}; a signal named here gets no arguments") from error


def make_trainer(settings: Settings, is_resumed: bool = False) -> ReplayableTrainer:
    config = with_seed(settings)
    with seeded_globals(config.seed):  # a signal may build its layers at once
        signals = [make_signal(name) for name in settings.signals]
    if settings.curiosity:
        numbers = settings.curiosity_gamma, settings.curiosity_eta, settings.curiosity_beta
        signals.append(Curiosity(settings.curiosity, *numbers))
    encoder = find(settings.encoder) if settings.encoder else None
    environment = partial(make_single, settings.env, Pool(settings.pool_size), **settings.env_kwargs)
    return ReplayableTrainer(environment, config, signals=signals, encoder=encoder, is_resumed=is_resumed)


def _form(space: gymnasium.Space[Any]) -> Any:
    """What a network sees of a space. The bounds of observations may change with the task."""
    if isinstance(space, gymnasium.spaces.Dict):
        return [(key, _form(part)) for key, part in space.items()]
    if isinstance(space, gymnasium.spaces.Tuple):
        return [_form(part) for part in space]
    return space.shape if isinstance(space, gymnasium.spaces.Box) else space


def check_spaces(environment: Environment | Seat, spaces: tuple[Any, Any]) -> None:
    found = environment.observation_space, environment.action_space
    fits = {"observation": _form(found[0]) == _form(spaces[0]), "action": found[1] == spaces[1]}
    for kind, given, needed in zip(fits, found, spaces):
        if not fits[kind]:
            raise InputError(
                f"the environment has the {kind} space {one_line(given)}, "
                f"but the policy needs {one_line(needed)}"
            )
