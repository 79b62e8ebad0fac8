"""Puts a player behind `reset` and `step` of every Gymnasium or Gym environment. Wrappers work as usual."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial, wraps
from inspect import getattr_static
from typing import Any
from unittest.mock import patch

from refppo.oracle.scripts.watching.log import Log
from refppo.oracle.scripts.watching.player import TIME_LIMIT, Player

MASK_METHODS = ("action_masks", "action_mask")
LONGEST_SAMPLED = 2000  # steps
PER_WORKER = 10_000  # environments


class Environments:
    """`before_step` may end the run by raising."""

    def __init__(self, log: Log, patches: ExitStack, before_step: Callable[[], None]) -> None:
        self.log, self.patches, self.before_step = log, patches, before_step
        self.players: dict[int, Player] = {}
        self.kept: list[Any] = []  # so that no id comes twice
        self.old_api: set[int] = set()
        self.sampling: set[threading.Thread] = set()  # those that are in a real episode

    def take_over(self, library: Any) -> None:
        """`library` is the module gymnasium or gym."""

        def script(kind: Any) -> None:
            if not issubclass(kind, library.Wrapper):
                self._script(kind, library.spaces)
                for subclass in kind.__subclasses__():
                    script(subclass)

        def limit(wrapper: Any, env: Any, *ignored: Any, **also_ignored: Any) -> None:
            self.log.record.has_time_limit = True
            start_limit(wrapper, env, TIME_LIMIT)  # scripts read it, to tell a time limit from a termination

        def start_and_script(kind: Any, /, **options: Any) -> None:
            start_class.__get__(None, kind)(**options)  # it may be object's, which is no Python function
            script(kind)

        for kind in library.Env.__subclasses__():
            script(kind)
        start_limit = library.wrappers.TimeLimit.__init__
        start_class = getattr_static(library.Env, "__init_subclass__")
        self._replace(library.Env, "__init_subclass__", classmethod(start_and_script))
        self._replace(library.wrappers.TimeLimit, "__init__", limit)
        self._replace(library.wrappers.TimeLimit, "step", library.Wrapper.step)

    def _replace(self, owner: Any, name: str, new: Any) -> None:
        self.patches.enter_context(patch.object(owner, name, new))

    def _script(self, kind: Any, spaces: Any) -> None:
        methods = {"reset": partial(self._reset, spaces), "step": self._step}
        for name, scripted in (methods | dict.fromkeys(MASK_METHODS, self._mask)).items():
            if callable(real := vars(kind).get(name)):
                self._replace(kind, name, self._method(real, scripted))

    def _method(self, real: Any, scripted: Any) -> Any:
        @wraps(real)
        def method(env: Any, *args: Any, **kwargs: Any) -> Any:
            call = partial(real, env, *args, **kwargs)
            if threading.current_thread() in self.sampling:
                return call()
            return scripted(env, call, *args, **kwargs)

        return method

    def _reset(self, spaces: Any, env: Any, real: Any, seed: Any = None, *ignored: Any, **also: Any) -> Any:
        if id(env) not in self.players:
            if not isinstance(getattr(env, "observation_space", None), spaces.Space):
                return real()
            self._begin(spaces, env, real)
        observation, info = self.players[id(env)].reset(seed)
        return observation if id(env) in self.old_api else (observation, info)

    def _begin(self, spaces: Any, env: Any, real_reset: Any) -> None:
        """A real episode shows the environment's API, what is in its info, and perhaps a time limit."""
        info: dict[str, Any] = {}
        thread = threading.current_thread()
        self.sampling.add(thread)
        try:
            first = real_reset()
            if isinstance(first, tuple) and isinstance(first[-1], dict):
                *_, reported = first
                info |= reported
            else:
                self.old_api.add(id(env))
            with suppress(Exception):  # the action may be illegal
                for _ in range(1 if self.log.record.has_time_limit or self.kept else LONGEST_SAMPLED):
                    _, _, *flags, reported = env.step(env.action_space.sample())
                    info |= reported
                    self.log.record.has_time_limit |= any(flags[1:]) or "TimeLimit.truncated" in reported
                    if any(flags):
                        break
        finally:
            self.sampling.remove(thread)
        info.pop("TimeLimit.truncated", None)
        # Workers start their environments in any order, but a batch has them in the order of the workers.
        worker = getattr(thread, "number", 0)
        number = PER_WORKER * worker + sum(each == worker for each, _ in self.kept)
        self.kept.append((worker, env))
        self.players[id(env)] = Player(self.log, number, env, spaces, info)

    def _step(self, env: Any, real: Any, action: Any) -> Any:
        if id(env) not in self.players:
            return real()
        self.before_step()
        result = self.players[id(env)].step(action)
        return old_step(*result) if id(env) in self.old_api else result

    def _mask(self, env: Any, real: Any, *ignored: Any, **also_ignored: Any) -> Any:
        legal: Any = self.players[id(env)].now.legal if id(env) in self.players else True
        return real() if legal is True else legal.copy()


def old_step(observation: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> Any:
    """A step as Gym gave it before version 0.26."""
    limit = {"TimeLimit.truncated": not terminated} if truncated else {}
    return observation, reward, terminated or truncated, info | limit
