"""A run's settings from another library's file and flags. The environment says which of them apply."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from gymnasium.spaces import Box

from refppo.arena.self_play import Pool, make_single
from refppo.core.environments import Environment
from refppo.errors import InputError
from refppo.like import Translation, find_library, translate
from refppo.runs.config_files import merge, read_config
from refppo.runs.settings import Settings


def settings_like(key: str, path: Path | None, flags: Mapping[str, Any]) -> Translation:
    known = [*find_library(key).names(), *Settings.model_fields]
    filed, source = read_config(path) if path else {}, ""
    env = flags.get("env") or flags.get("env_id") or filed.get("env") or filed.get("env_id")
    if not env:
        raise InputError(f"no environment was given; name one, as in `refppo train CartPole-v1 --like {key}`")
    # RL Zoo keeps the settings of many environments in one file, each under its id.
    if filed and all(isinstance(value, dict) and name not in known for name, value in filed.items()):
        entry = _entry(filed, path, _task(env, flags))
        filed, source = filed[entry.replace("-", "_")], f"The settings are those of {entry!r} in {path}.\n"
    task = _task(env, merge(filed, dict(flags)))
    if key == "cleanrl":
        with _made(task) as environment:
            key = "cleanrl-continuous" if isinstance(environment.action_space, Box) else key
    settings, report = translate(key, Settings.model_fields, filed, flags, task)
    return Translation(settings, source + report)


def _entry(entries: Mapping[str, Any], path: Path | None, task: Mapping[str, Any]) -> str:
    """As RL Zoo chooses: the id, or else `atari` for an Atari game, or else `default`."""
    name = str(task["env"]).rpartition(":")[2]
    if name.replace("-", "_") in entries:  # as `read_config` spells every key
        return name
    with _made(task) as environment:
        fallback = "atari" if type(environment.unwrapped).__name__ == "AtariEnv" else "default"
    if fallback not in entries:
        raise InputError(f"{path} has no entry for {name}, and none called {fallback}; add one")
    return fallback


def _task(env: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {"env": env, "env_kwargs": settings.get("env_kwargs", {})}


def _made(task: Mapping[str, Any]) -> closing[Environment]:
    checked = Settings(**task)
    return closing(make_single(checked.env, Pool(), **checked.env_kwargs))
