"""A run's settings from a file and flags, which may be another library's."""

from collections.abc import Collection, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from gymnasium.spaces import Box

from refppo.arena.games import make_task
from refppo.core.config import Config
from refppo.core.environments import layers
from refppo.errors import InputError
from refppo.like import Translation, find_library, translate
from refppo.runs.config_files import merge, read_config
from refppo.runs.settings import Settings


def own_settings(path: Path | None, flags: dict[str, Any]) -> dict[str, Any]:
    filed = read_config(path) if path else {}
    if _is_by_environment(filed, Settings.model_fields):
        raise InputError(f"{path} has sections instead of settings; if it is RL Zoo's, add --like sb3")
    return merge(filed, flags)


def settings_like(key: str, path: Path | None, flags: dict[str, Any]) -> Translation:
    """The environment says which of a file's entries apply, and which of CleanRL's scripts."""
    filed, source = read_config(path) if path else {}, ""
    env = flags.get("env") or flags.get("env_id") or filed.get("env") or filed.get("env_id")
    if not env:
        raise InputError(f"--like needs the environment, as in `refppo train CartPole-v1 --like {key}`")
    if _is_by_environment(filed, [*find_library(key).names(), *Settings.model_fields]):
        entry = _entry(filed, path, _task(env, flags))
        filed = filed[entry.replace("-", "_")] or {}
        source = f"The settings are those of {entry!r} in {path}.\n"
    task = _task(env, merge(filed, flags))
    if key == "cleanrl":
        with _made(task) as environment:
            key = "cleanrl-continuous" if isinstance(environment.action_space, Box) else key
    # An env_id that names the environment has been applied.
    given = [dict(item for item in each.items() if item != ("env_id", env)) for each in (filed, flags)]
    # All are stated, so that --init cannot bring in what the library would not do.
    plain = dict(Config()) | {"encoder": None, "signals": (), "curiosity": None}
    settings, report = translate(key, Settings.model_fields, plain, *given, task)
    return Translation(settings, source + report)


def _is_by_environment(filed: Mapping[str, Any], known: Collection[str]) -> bool:
    """RL Zoo keeps the settings of many environments in one file, each under its id."""
    are_sections = [isinstance(value, dict | None) and name not in known for name, value in filed.items()]
    return any(filed.values()) and all(are_sections)


def _entry(entries: Mapping[str, Any], path: Path | None, task: Mapping[str, Any]) -> str:
    """As RL Zoo chooses: the id, or else `atari` for an Atari game, or else `default`."""
    name = str(task["env"]).rpartition(":")[2]
    if name.replace("-", "_") in entries:  # as `read_config` spells every key
        return name
    with _made(task) as environment:
        is_atari = any(type(layer).__name__ == "AtariEnv" for layer in layers(environment))
    fallback = "atari" if is_atari else "default"
    if fallback not in entries:
        raise InputError(f"{path} has no entry for {name}, and none called {fallback}; add one")
    return fallback


def _task(env: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {"env": env, "env_kwargs": settings.get("env_kwargs", {})}


def _made(task: Mapping[str, Any]) -> closing[Any]:
    checked = Settings(**task)
    return closing(make_task(checked.env, **checked.env_kwargs))
