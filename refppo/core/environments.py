"""Make and call an environment that the user gave, or say why not."""

import math
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

import gymnasium
import numpy as np

from refppo.core.masks import MASK, METHOD
from refppo.errors import InputError, NotFiniteError, one_line
from refppo.names import import_named, is_installed

Environment: TypeAlias = gymnasium.Env[Any, Any]
Source: TypeAlias = str | Callable[..., Environment]
FLAGS = {False: False, True: True, None: False}  # and whatever equals these keys, such as 1 or np.True_
MISMATCHES = AssertionError, AttributeError, NotImplementedError, TypeError, ValueError
# For each method: what it takes, and what it gives.
FORMS = {
    "reset": ("self, *, seed=None, options=None", "observation, info"),
    "step": ("self, action", "observation, reward, terminated, truncated, info"),
}


def find_function(name: str) -> Callable[..., Any] | None:
    """What `module:function` names. None for a Gymnasium id, which may also follow a module."""
    module_name, _, attribute = name.rpartition(":")
    if not module_name:
        return None
    module = import_named(module_name)
    return None if attribute in gymnasium.registry else getattr(module, attribute, None)


def make_environment(source: Source, /, **keywords: Any) -> Environment:
    """One environment, from a Gymnasium id, `module:Id`, `module:function` or a function."""
    return as_environment(build(source, **keywords))


def build(source: Source, /, **keywords: Any) -> Any:
    """Whatever the source makes."""
    if callable(source):
        return source(**keywords)
    if not isinstance(source, str):
        raise _no_environment(source)
    try:
        if function := find_function(source):
            return function(**keywords)
        # Gymnasium's checker would warn, at length, of what `observations` refuses in a line.
        return gymnasium.make(source, disable_env_checker=True, **keywords)
    except Exception as error:
        raise InputError(
            f"cannot make the environment {source!r} ({type(error).__name__}: {error}); "
            "give a Gymnasium id, module:Id or module:function, and arguments that it takes"
        ) from error


def as_environment(made: Any) -> Environment:
    with closed_on_error(made):
        if not isinstance(made, gymnasium.Env):
            raise _no_environment(made)
        if not (hasattr(made, "observation_space") and hasattr(made, "action_space")):
            raise InputError(
                f"{type(made).__name__} must set both its observation_space and its action_space"
            )
    owners = [layer for layer in layers(made) if METHOD in dir(layer)]
    return AskingForMasks(made, owners[0]) if owners else made


def _no_environment(thing: Any) -> InputError:
    if isinstance(thing, gymnasium.vector.VectorEnv):
        return InputError("a vector environment was given; give what makes a single one, and set num_envs")
    return InputError(f"got a {type(thing).__name__}; give an id, or a function that makes a gymnasium.Env")


@contextmanager
def closed_on_error(thing: Any) -> Iterator[Any]:
    """For what is made and then checked. If it is refused, nobody else could close it."""
    try:
        yield thing
    except BaseException:
        with suppress(Exception):  # the first error is the one to report
            thing.close()
        raise


def layers(environment: Environment) -> Iterator[Any]:
    """Its wrappers from the outside in, and then the environment itself."""
    yield environment
    if isinstance(environment, gymnasium.Wrapper):
        yield from layers(environment.env)


class AskingForMasks(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Puts what `owner.action_masks()` gives into the info, except once the episode is over."""

    def __init__(self, environment: Environment, owner: Environment) -> None:
        super().__init__(environment)
        self.owner = owner

    def reset(self, **keywords: Any) -> Any:
        observation, info = reset(self.env, **keywords)
        return observation, self._with_mask(info)

    def step(self, action: Any) -> Any:
        *outcome, terminated, truncated, info = step(self.env, action)
        return *outcome, terminated, truncated, info if terminated or truncated else self._with_mask(info)

    def _with_mask(self, info: dict[str, Any]) -> dict[str, Any]:
        mask = getattr(self.owner, METHOD)
        if not callable(mask):
            return {**info, METHOD: mask}
        try:
            return {**info, METHOD: mask()}
        except TypeError as error:
            if f"{METHOD}() missing" in str(error):
                raise InputError(f"{error}; let it take no argument but self") from error
            raise


def check_no_hidden_mask(environment: Environment) -> None:
    """Call this if reset gave no mask. It refuses an environment that seems to have one we cannot read."""
    if isinstance(environment, AskingForMasks):  # whose method may give None where all actions are legal
        return
    for layer in layers(environment):
        for name in [*dir(layer), *_keys(layer.observation_space)]:
            if "action" in name and "mask" in name:
                raise InputError(
                    f"{type(layer).__name__} has {name!r}, but no mask reaches the agent; give it from a "
                    f"method {METHOD}(), or as {MASK!r} in the info or at the top of a Dict observation, "
                    "unflattened"
                )


def _keys(space: Any) -> Iterator[str]:
    if isinstance(space, gymnasium.spaces.Dict):
        for key, part in space.items():
            yield from (str(key), *_keys(part))
    if isinstance(space, gymnasium.spaces.Tuple):
        for part in space:
            yield from _keys(part)


def check_distinct(environments: Sequence[Environment]) -> None:
    if len({id(environment.unwrapped) for environment in environments}) < len(environments):
        raise InputError("the function gave the same environment twice; make a new one at each call")


def reset(environment: Environment, seed: int | None = None, **more: Any) -> Any:
    try:
        result = environment.reset(seed=seed, **more)
    except MISMATCHES as error:
        _blame(environment, "reset", error)
        raise
    match result:
        case (_, {}):  # as a pattern, {} is any mapping
            return result
    raise _wrong_form("reset", f"returned {_outline(result)}")


def step(environment: Environment, action: Any) -> Any:
    try:
        result = environment.step(action)
    except MISMATCHES as error:
        _blame(environment, "step", error)
        raise
    match result:
        case (observation, reward, terminated, truncated, {} as info):
            return observation, reward, _flag(terminated, "terminated"), _flag(truncated, "truncated"), info
    raise _wrong_form("step", f"returned {_outline(result)}")


def _blame(environment: Environment, method: str, error: Exception) -> None:
    """Refuse a method that has the wrong form. Any other error is the user's own, and keeps its traceback."""
    if isinstance(error, InputError):  # one of our own wrappers has named the cause
        return
    names = tuple(f"{getattr(type(layer), method).__qualname__}() " for layer in layers(environment))
    if str(error).startswith(names):
        raise _wrong_form(method, f"cannot be called ({error})") from error
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if frames[-1].f_code is gymnasium.Env.step.__code__:
        raise _wrong_form(method, "is missing") from error
    # A wrapper meets what the environment returned before we do.
    *_, call = (frame for frame in frames if frame.f_code.co_name == method)
    wrapper, has_failed_to_unpack = call.f_locals.get("self"), call is frames[-1] and "unpack" in str(error)
    is_in_library = all(is_installed(frame.f_code.co_filename) for frame in frames[frames.index(call) :])
    if isinstance(wrapper, gymnasium.Wrapper) and (has_failed_to_unpack or is_in_library):
        raise _wrong_form(method, f"returned what {type(wrapper).__name__} cannot use ({error!r})") from error


def _outline(result: Any) -> str:
    if isinstance(result, tuple):
        return f"({', '.join(type(part).__name__ for part in result)})"
    return f"one {type(result).__name__}"


def _wrong_form(method: str, cause: str) -> InputError:
    takes, gives = FORMS[method]
    return InputError(
        f"the environment's {method} {cause}; define {method}({takes}), "
        f"and return ({gives}), with a dict as the info"
    )


def _flag(flag: Any, name: str) -> bool:
    try:
        return FLAGS[flag]
    except (KeyError, TypeError):  # it may yet be an array or a tensor that holds one flag
        try:
            return FLAGS[np.asarray(flag).item()]
        except (KeyError, RuntimeError, TypeError, ValueError):
            raise InputError(
                f"the environment's step gave {one_line(flag)} as {name}; give one bool"
            ) from None


def read_reward(reward: Any, place: object) -> float:
    try:
        number = float(np.asarray(reward).item())
    except (OverflowError, RuntimeError, TypeError, ValueError):
        raise InputError(f"{place}: the reward is {one_line(reward)}; give one number") from None
    if not math.isfinite(number):
        raise NotFiniteError(f"{place}: the reward is NaN or infinite")
    return number
