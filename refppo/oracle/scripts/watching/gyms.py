"""Lets a script make its environments here, though it was written for another machine or an older Gym."""

import sys
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from inspect import signature
from types import ModuleType
from typing import Any, NamedTuple
from unittest.mock import patch

import gymnasium
import numpy as np
from gymnasium.envs import registration
from gymnasium.spaces import Box, Discrete
from gymnasium.utils import env_checker

from refppo.oracle.scripts.watching.environments import Environments, old_step
from refppo.oracle.scripts.watching.player import TIME_LIMIT

FEATURES, CHOICES = 8, 3


class Guesses(NamedTuple):
    """What a script does not say, and only a crash can tell."""

    absent: tuple[str, ...] = ()  # modules that it imports, and that are not installed
    old_api: bool = False  # it expects four results from a step of Gym's
    discrete: bool = False  # its environment, which is not installed, has discrete actions
    has_gpu: bool = False  # it refuses to run without one


class StandIn(gymnasium.Env[Any, Any]):
    """Spaces for an environment that is not installed. A player takes its steps."""

    def __init__(self, discrete: bool) -> None:
        self.observation_space = Box(-np.inf, np.inf, (FEATURES,))
        self.action_space = Discrete(CHOICES) if discrete else Box(-1, 1, (CHOICES,))

    def reset(self, **ignored: Any) -> Any:
        return None, {}

    def step(self, action: Any) -> Any:
        raise gymnasium.error.ResetNeeded

    def render(self) -> None:
        """There is nothing to draw."""


class OldApi(gymnasium.Wrapper[Any, Any, Any, Any]):
    """An environment as Gym had it before version 0.26."""

    reward_range = (-np.inf, np.inf)

    def reset(self, **options: Any) -> Any:
        return self.env.reset(**options)[0]

    def step(self, action: Any) -> Any:
        return old_step(*self.env.step(action))

    def seed(self, seed: Any = None) -> None:
        """The episodes are scripted."""

    def render(self, *ignored: Any, **also_ignored: Any) -> None:
        """There is nothing to draw."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # copying asks for these before there is an env
            raise AttributeError(name)
        return self.env.get_wrapper_attr(name)


class Gyms:
    """`asked` has the guesses that were needed, and `notes` what the report must say. Both are in order."""

    def __init__(self, guesses: Guesses) -> None:
        self.guesses, self.real_make = guesses, gymnasium.make
        self.asked: dict[str, None] = {}
        self.notes: dict[str, None] = {}

    def take_over(self, environments: Environments, patches: ExitStack) -> None:
        real_make_vec, transform = gymnasium.make_vec, gymnasium.wrappers.TransformObservation
        start_transform = transform.__init__

        def make_vec(id: Any, num_envs: int = 1, vectorization_mode: Any = None, **options: Any) -> Any:
            # A natively vectorised environment could not be scripted.
            return real_make_vec(id, num_envs, "sync", **options)

        def start(wrapper: Any, env: Any, func: Any, observation_space: Any = None) -> None:
            start_transform(wrapper, env, func, observation_space)  # before Gymnasium 1.0 it took no space

        environments.take_over(gymnasium)
        for module in (gymnasium, registration):
            patches.enter_context(patch.multiple(module, make=self.make, make_vec=make_vec))
        patches.enter_context(patch.object(transform, "__init__", start))
        # It would find that a seed does not repeat an episode.
        patches.enter_context(patch.object(env_checker, "check_env", lambda *args, **options: None))
        if "gym" in self.guesses.absent:
            self._alias_gym(patches)
        elif find_spec("gym"):
            gym = import_module("gym")
            environments.take_over(gym)
            patches.enter_context(patch.object(gym, "make", partial(self._make_in, gym, gym.make)))

    def make(self, *args: Any, **options: Any) -> Any:
        return self._make_in(gymnasium, self.real_make, *args, **options)

    def _make_in(self, library: Any, make: Any, id: Any, *args: Any, **options: Any) -> Any:
        if options.get("render_mode") == "human":
            del options["render_mode"]
        if "disable_env_checker" in signature(make).parameters:  # it would warn of scripted observations
            options["disable_env_checker"] = True
        try:
            return make(_latest(id) if library is gymnasium else id, *args, **options)
        except (library.error.Error, ImportError) as error:
            if library is not gymnasium:
                raise
            env = StandIn(self.guesses.discrete)
            self.asked["discrete"] = None
            spaces = f"{FEATURES} features and the actions {env.action_space}"
            self.notes[f"{id} could not be made, so it was taken to have {spaces}. {error}"] = None
            spec = registration.EnvSpec("StandIn-v0", lambda **ignored: env, max_episode_steps=TIME_LIMIT)
            return self.make(spec)

    def _alias_gym(self, patches: ExitStack) -> None:
        def make(*args: Any, **options: Any) -> Any:
            self.asked["old_api"] = None
            env = self.make(*args, **options)
            return OldApi(env) if self.guesses.old_api else env

        parts = {name: module for name, module in [*sys.modules.items()] if name.startswith("gymnasium.")}
        aliases = {name.replace("gymnasium", "gym"): module for name, module in parts.items()}
        aliases["gym"] = gym = ModuleType(gymnasium.__name__)
        vars(gym).update(vars(gymnasium), make=make)
        sys.modules.update(aliases)
        for name in aliases:
            patches.callback(sys.modules.pop, name)


def _latest(id: Any) -> Any:
    """The id, or if that version has been withdrawn, the newest one."""
    if not isinstance(id, str) or id in gymnasium.registry:
        return id
    unversioned = id.rpartition("-v")[0]
    return unversioned if any(name.startswith(f"{unversioned}-v") for name in gymnasium.registry) else id
