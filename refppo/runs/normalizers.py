"""Refuse a wrapper that learns statistics of the observations, which a saved agent would not have."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

import gymnasium

from refppo.core.environments import Environment, layers
from refppo.core.seeding import seeded_globals
from refppo.episode.nested import clone, same
from refppo.errors import InputError


class Showing(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Stands in for an environment, which is never called, and shows the given observations in turn."""

    def __init__(self, environment: Environment, observations: Sequence[Any]) -> None:
        super().__init__(environment)
        self.observations = iter(clone(observations))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return next(self.observations), {}

    def step(self, action: Any) -> Any:
        return next(self.observations), 0.0, False, False, {}


def _after(wrapper: Any, earlier: Any, observation: Any) -> Any:
    """What a copy of the wrapper makes of an episode's first observation, after an earlier episode."""
    twin = deepcopy(wrapper, {id(wrapper.env): Showing(wrapper.env, [earlier, earlier, observation])})
    with seeded_globals(0):
        twin.reset()
        twin.step(deepcopy(wrapper.action_space).sample())
        return twin.reset()[0]


def remembers_observations(wrapper: Any) -> bool:
    """Whether what it saw in one episode changes what it shows in the next. Mere noise does not count."""
    with suppress(Exception):  # it needs more of the real environment than observations, so we cannot tell
        space = deepcopy(wrapper.env.observation_space)
        space.seed(0)
        observation, *earlier = (space.sample() for _ in range(9))
        first, again, *others = (_after(wrapper, each, observation) for each in [earlier[0], *earlier])
        return same(first, again) and not all(same(first, other) for other in others)
    return False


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
