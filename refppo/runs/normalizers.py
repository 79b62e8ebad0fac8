"""Refuse a wrapper that learns statistics of the observations, which a saved agent would not have.

Copies of the wrapper each see one of two made-up episodes, and then the same observation.
"""

import random
from contextlib import suppress
from copy import deepcopy
from types import CellType, FunctionType
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces
from gymnasium.wrappers import NormalizeObservation

from refppo.core.actions import DOUBTFUL_BOUND
from refppo.core.environments import Environment, layers
from refppo.core.seeding import seeded_globals
from refppo.episode.nested import clone, same
from refppo.errors import InputError

HUGE = np.float64(DOUBTFUL_BOUND)  # a plain float would overflow when compared with float16
SEED, STEPS = 0, 32
REPEATS = 10  # noise that no seed governs gives the same two results so often less than once in a million


class StandIn(gymnasium.Env[Any, Any]):
    """Shows what it is told to. It has only the spaces of the real environment, and no way to reach it."""

    shown: Any
    is_over: bool

    def __init__(self, environment: Environment) -> None:
        self.observation_space = deepcopy(environment.observation_space)
        self.action_space = deepcopy(environment.action_space)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return clone(self.shown), {}

    def step(self, action: Any) -> Any:
        return clone(self.shown), 0.0, self.is_over, False, {}


def _samples(space: Space[Any], count: int) -> list[Any]:
    space = deepcopy(space)
    _drop_huge_bounds(space)
    space.seed(SEED)
    return [space.sample() for _ in range(count)]


def _drop_huge_bounds(space: Space[Any]) -> None:
    """Samples from within them would overflow any variance, and a normaliser would make NaN of them all."""
    if isinstance(space, spaces.Box):
        space.bounded_below &= space.low > -HUGE
        space.bounded_above &= space.high < HUGE
    elif isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            _drop_huge_bounds(part)


def _copy(wrapper: Any, copies: dict[int, Any]) -> Any:
    """`deepcopy` would share its functions, and with them any statistics or generator that they hold."""
    twin = deepcopy(wrapper, copies)
    for name, value in vars(twin).items():
        if isinstance(value, FunctionType):
            cells = tuple(CellType(deepcopy(cell.cell_contents, copies)) for cell in value.__closure__ or ())
            function = vars(twin)[name] = FunctionType(value.__code__, value.__globals__, closure=cells)
            function.__defaults__ = deepcopy(value.__defaults__, copies)
            function.__kwdefaults__ = deepcopy(value.__kwdefaults__, copies)
    return twin


def _after(wrapper: Any, episode: list[Any], observation: Any) -> Any:
    """What a copy of the wrapper makes of an episode's first observation, after an earlier episode."""
    stand_in = StandIn(wrapper.env)
    copies: dict[int, Any] = {id(layer): stand_in for layer in layers(wrapper.env)}
    twin = _copy(wrapper, copies)

    def begin() -> Any:
        # Each episode gets the same noise, even if how much of it is drawn depends on the observations.
        for each in copies.values():
            if isinstance(each, np.random.Generator):
                each.bit_generator.state = type(each.bit_generator)(SEED).state
            elif isinstance(each, np.random.RandomState | random.Random):
                each.seed(SEED)
        stand_in.shown = observation
        with seeded_globals(SEED):
            return twin.reset(seed=SEED)[0]

    begin()
    with seeded_globals(SEED):
        for step, action in enumerate(_samples(wrapper.action_space, len(episode))):
            stand_in.shown, stand_in.is_over = episode[step], step == len(episode) - 1
            twin.step(action)
    return begin()


def remembers_observations(wrapper: Any) -> bool:
    """Whether what it saw in one episode changes what it shows in the next. Mere noise does not count."""
    with suppress(Exception):
        observation, *earlier = _samples(wrapper.env.observation_space, 1 + 2 * STEPS)
        episodes = earlier[:STEPS], earlier[STEPS:]
        results = [_after(wrapper, episode, observation) for episode in episodes]
        return not same(*results) and all(
            same(result, _after(wrapper, episode, observation))
            for episode, result in zip(episodes, results)
            for _ in range(REPEATS)
        )
    # It cannot be copied, or needs more of the real environment than observations. Only its class can tell.
    return isinstance(wrapper, NormalizeObservation) and wrapper.update_running_mean


def check_normalizers(environment: Environment) -> None:
    *wrappers, _ = layers(environment)
    for wrapper in wrappers:
        # Others are not tried, since a copy of one that writes a log or a video would write too.
        name = type(wrapper).__name__
        is_suspect = isinstance(wrapper, gymnasium.ObservationWrapper) or "norm" in name.lower()
        if is_suspect and remembers_observations(wrapper):
            raise InputError(
                f"the wrapper {name} learns from the observations, and a saved agent could not act without "
                "what it learnt; remove it, and leave normalize_observations on, whose statistics are saved"
            )
