"""Make and call an environment that the user gave, or say why not."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import gymnasium
import numpy as np

from refppo.errors import InputError, NotFiniteError, one_line
from refppo.names import import_named

Environment: TypeAlias = gymnasium.Env[Any, Any]
Source: TypeAlias = str | Callable[..., Environment]
MASK = "action_mask"  # in an info: which actions are legal


def find_function(name: str) -> Callable[..., Any] | None:
    """What `module:function` names. None for a Gymnasium id, which may also follow a module."""
    module_name, _, attribute = name.rpartition(":")
    if not module_name:
        return None
    module = import_named(module_name)
    return None if attribute in gymnasium.registry else getattr(module, attribute, None)


def make_environment(source: Source, /, **keywords: Any) -> Environment:
    """One environment, from a Gymnasium id, `module:Id`, `module:function` or a function."""
    if isinstance(source, str):
        try:
            function = find_function(source)
            # Gymnasium's checker would warn, at length, of what `observations` refuses in a line.
            made = (
                function(**keywords)
                if function
                else gymnasium.make(source, disable_env_checker=True, **keywords)
            )
        except Exception as error:
            raise InputError(
                f"cannot make the environment {source!r} ({type(error).__name__}: {error}); "
                "give a Gymnasium id, module:Id or module:function, and arguments that it takes"
            ) from error
    else:
        made = source(**keywords) if callable(source) else source
    if isinstance(made, gymnasium.vector.VectorEnv):
        raise InputError("a vector environment was given; give what makes a single one, and set num_envs")
    if made is source or not isinstance(made, gymnasium.Env):
        raise InputError(f"got a {type(made).__name__}; give an id, or a function that makes a gymnasium.Env")
    if not (hasattr(made, "observation_space") and hasattr(made, "action_space")):
        raise InputError(f"{type(made).__name__} must set both its observation_space and its action_space")
    return made


def check_distinct(environments: Sequence[Environment]) -> None:
    if len({id(environment.unwrapped) for environment in environments}) < len(environments):
        raise InputError("the function gave the same environment twice; make a new one at each call")


def reset(environment: Environment, seed: int) -> Any:
    match environment.reset(seed=seed):
        case (_, {}) as result:  # as a pattern, {} is any mapping
            return result
    raise _wrong_form("reset", "observation, info")


def step(environment: Environment, action: Any) -> Any:
    match environment.step(action):
        case (_, _, _, _, {}) as result:
            return result
    raise _wrong_form("step", "observation, reward, terminated, truncated, info")


def _wrong_form(method: str, form: str) -> InputError:
    return InputError(f"the environment's {method} must return ({form}), with a dict as the info")


def read_reward(reward: Any, place: object) -> float:
    try:
        number = float(np.asarray(reward).item())
    except (TypeError, ValueError):
        raise InputError(f"{place}: the reward is {one_line(reward)}; give one number") from None
    if not math.isfinite(number):
        raise NotFiniteError(f"{place}: the reward is NaN or infinite")
    return number
