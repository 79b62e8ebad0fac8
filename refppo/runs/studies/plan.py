"""From a study file to its trials. All that can be checked without training is checked here."""

import inspect
import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias
from unicodedata import category

import gymnasium
import numpy as np

from refppo.arena.games import make_task
from refppo.core.environments import Environment
from refppo.errors import InputError
from refppo.names import find
from refppo.runs.building import check_spaces, make_trainer
from refppo.runs.config_files import merge, read_config
from refppo.runs.settings import Settings
from refppo.runs.studies.trial import Trial

Layer: TypeAlias = dict[str, Any]
Study: TypeAlias = dict[str, dict[str, list[Trial]]]  # by environment, then by variant; a trial for each seed

DEFAULTS = {"environments": None, "variants": "ppo", "seeds": 5, "settings": None}
MOST_NAMES, MOST_SEEDS = 20, 100
NO_TEXT = {"Cc", "Cs", "Zl", "Zp"}  # Unicode's controls, half characters and line breaks
# The study applies these itself, whatever the learner.
COMMON = (
    "env env_kwargs eval_env eval_env_kwargs eval_episodes eval_max_steps "
    "total_steps max_seconds target_return window"
)
NOT_IN_STUDIES = "seed init patience checkpoint_every keep_checkpoints tensorboard eval_every"


def read_study(path: Path) -> Study:
    content = DEFAULTS | read_config(path)
    for name in content:
        if name not in DEFAULTS:
            raise InputError(f"{path} has the section {name!r}; a study has only {', '.join(DEFAULTS)}")
    seeds, shared = _seeds(content["seeds"]), _layer(content["settings"], "settings", path)
    environments, variants = _named(content, "environments", path), _named(content, "variants", path)
    if any("env" in layer for layer in [shared, *variants.values()]):
        raise InputError("env is set outside environments; move it there")
    study: Study = {environment: {} for environment in environments}
    for environment in environments:
        for variant in variants:
            given = merge({"env": environment}, shared, environments[environment], variants[variant])
            try:
                study[environment][variant] = _trials(given, seeds)
            except InputError as error:
                raise InputError(f"{variant} on {environment}: {error}") from None
    return study


def _seeds(given: Any) -> Sequence[int]:
    seeds = range(given) if type(given) is int else given
    if not isinstance(seeds, range | list) or not seeds or seeds[MOST_SEEDS:]:
        raise InputError(f"seeds is {given!r}; give a count from 1 to {MOST_SEEDS}, or a list of that many")
    if any(type(seed) is not int or seed < 0 or seeds.count(seed) > 1 for seed in seeds):
        raise InputError(f"seeds is {given!r}; give whole numbers from 0 up, each once")
    return seeds


def _names(given: Any) -> list[str] | None:
    """One name, or several in a list or as the keys of a mapping. None if it is anything else."""
    names = [*given] if isinstance(given, list | dict) else [given]
    return (
        names
        if all(isinstance(name, str) and NO_TEXT.isdisjoint(map(category, name)) for name in names)
        else None
    )


def _named(content: Layer, section: str, path: Path) -> dict[str, Layer]:
    given = content[section]
    names = _names(given)
    if not names or len(names) > MOST_NAMES:
        raise InputError(
            f"{section} is {given!r}; give 1 to {MOST_NAMES} names of one line each, in a list or a mapping"
        )
    return {name: _layer(given[name], name, path) if isinstance(given, dict) else {} for name in names}


def _layer(given: Any, name: str, path: Path) -> Layer:
    """Some settings, over those of the config file that they name."""
    if not isinstance(given, dict | None):
        raise InputError(f"{name} is {given!r}; write `setting: value` lines under it")
    layer = dict(given or {})  # a copy, since a YAML alias may share it
    return merge(read_config(path.parent / str(layer.pop("config"))) if "config" in layer else {}, layer)


def _trials(given: Layer, seeds: Sequence[int]) -> list[Trial]:
    learner, varied = given.pop("learner", None), given.pop("vary", [])
    for name in NOT_IN_STUDIES.split():
        if name in given and given.pop(name) != Settings.model_fields[name].default:
            raise InputError(f"{name} has no place in a study; remove it")
    keywords = {name: given.pop(name) for name in [*given] if learner and name not in COMMON.split()}
    settings = Settings(**given)
    _check_environments(settings)
    if learner:
        base = _check_learner(learner, keywords)
    else:
        make_trainer(settings).close()
        base = {name: value for name, value in settings if name not in COMMON.split()}
    if (names := _names(varied)) is None:
        raise InputError(f"vary is {varied!r}; give a list of settings")
    trials = []
    for seed in seeds:
        drawn: Layer = {name: draw(name, base.get(name), seed) for name in names}
        if learner:
            trials.append(Trial(Settings(**given, seed=seed), learner, keywords | drawn, drawn))
        else:
            trials.append(Trial(Settings(**given | drawn, seed=seed), None, {}, drawn))
    return trials


def _check_environments(settings: Settings) -> None:
    training = _probe(settings.env, settings.env_kwargs)
    check_spaces(_probe(*settings.test_environment()), (training.observation_space, training.action_space))


def _probe(name: str, keywords: Layer) -> Environment:
    """Made and closed again, for its spaces."""
    with closing(make_task(name, **keywords)) as task:
        if not isinstance(task, gymnasium.Env):
            raise InputError(
                f"{name} is a game, and a study takes only one-agent tasks; "
                "use refppo train, then refppo tournament"
            )
        return task


def _check_learner(learner: str, keywords: Layer) -> Layer:
    """Every setting that the learner will run with, its own defaults included."""
    function = find(learner)
    try:
        json.dumps(keywords)  # they will be stored
        signature = inspect.signature(function)
        signature.bind(None, None, None, **keywords)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"cannot call {learner}(make_environment, total_steps, seed, **{keywords}): {error}"
        ) from None
    return {name: parameter.default for name, parameter in signature.parameters.items()} | keywords


def draw(name: str, base: Any, seed: int) -> Any:
    """Log-uniform from a third of the base to three times it. It follows from the name and the seed alone."""
    if type(base) not in (int, float) or base <= 0:
        raise InputError(f"cannot vary {name}; it must be a setting of the learner, and a number above 0")
    factor = 3 ** (2 * np.random.default_rng([seed, *name.encode()]).random() - 1)
    if name in ("gamma", "gae_lambda"):  # these end at 1, and what matters is their distance from it
        if base >= 1:
            raise InputError(
                f"cannot vary {name} around {base}; its distance from 1 varies, so set it below 1"
            )
        return max(1 - (1 - base) * factor, 0)
    return max(round(base * factor), 1) if isinstance(base, int) else base * factor
