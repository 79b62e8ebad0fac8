"""Read settings from YAML, TOML and JSON files, each with its own library, and from the command line."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from refppo.errors import InputError
from refppo.files import check_version
from refppo.runs.yaml_loader import SettingsLoader

VERSION = 2
LARGEST_FILE = 100_000
DEEPEST_NESTING = 16
TOO_DEEP = f"is nested more than {DEEPEST_NESTING} deep"
WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
NOTHING = ("none", "null", "~", "")
# TOML's four kinds of string, and its comments. An unclosed string matches too, which keeps this linear.
TOML_TEXT = r'''(?s)"""(\\.|.)*?("{3,5}|\Z)|\'\'\'.*?('{3,5}|\Z)|"(\\.|[^"\n])*"?|'[^'\n]*'?|#[^\n]*'''


def read_scalar(text: str) -> Any:
    """A word from the command line, with numbers as Python reads them.

    >>> [read_scalar(text) for text in ("3e-4", "100_000", "010", "No", "null", "4x4")]
    [0.0003, 100000, 10, False, None, '4x4']
    """
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return None if text.lower() in NOTHING else WORDS.get(text.lower(), text)


def read_value(text: str) -> Any:
    """A value from the command line: a scalar, or JSON or YAML if it opens with a bracket or a quote."""
    return _parse(text, repr(text), suffix="") if text.startswith(("[", "{", '"', "'")) else read_scalar(text)


def read_config(path: Path) -> dict[str, Any]:
    """The settings in a file. A run's own config.json is such a file."""
    with path.open("rb") as file:
        content, more = file.read(LARGEST_FILE), file.peek()
    if more:
        raise InputError(f"{path} is larger than {LARGEST_FILE} bytes, so it is no config file")
    return settings_in(content, path)


def settings_in(content: bytes, path: Path) -> dict[str, Any]:
    try:
        text = content.decode(json.detect_encoding(content))  # Windows PowerShell saves text as UTF-16
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as that") from None
    settings = _parse(text, str(path), path.suffix.lower())
    if not isinstance(settings, dict):
        raise InputError(f"{path} holds no settings; write `name: value` lines, or name a TOML file .toml")
    check_version(path, version := settings.pop("format_version", VERSION), VERSION)
    for name in [name for name in settings if "-" in name]:  # spelt like a flag
        if name.replace("-", "_") in settings:
            raise InputError(f"{path} has {name} in two spellings; keep one")
        settings[name.replace("-", "_")] = settings.pop(name)
    return upgraded(settings) if version == 1 else settings


def upgraded(settings: dict[str, Any]) -> dict[str, Any]:
    """Version 1 wrote down its default cut-off as if the user had chosen it."""
    return settings | {"eval_max_steps": None} if settings.get("eval_max_steps") == 10_000 else settings


def merge(*layers: dict[str, Any]) -> dict[str, Any]:
    """The later one wins. Mappings are merged, so that naming one of env_kwargs keeps the others."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            are_mappings = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merged[name] | value if are_mappings else value
    return merged


def _parse(text: str, source: str, suffix: str) -> Any:
    form, parse = {".toml": ("TOML", _toml), ".json": ("JSON", _json)}.get(suffix, ("YAML", _json_or_yaml))
    try:
        value = parse(text)
        _check_depth(_depths(value))
    except InputError as error:
        raise InputError(f"{source} {error}") from None
    except RecursionError:
        raise InputError(f"{source} {TOO_DEEP}") from None
    except Exception as error:  # for a value that misfits its tag, PyYAML raises whatever it runs into
        raise InputError(f"{source} is not valid {form}: {' '.join(str(error).split())}") from None
    return value


def _depths(value: Any, depth: int = 0) -> Iterator[int]:
    yield depth
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _depths(part, depth + 1)


def _check_depth(depths: Iterable[int]) -> None:
    if any(depth > DEEPEST_NESTING for depth in depths):
        raise InputError(TOO_DEEP)


def _toml(text: str) -> Any:
    # The parser's memory grows with the square of a dotted key's length, so that is checked first.
    _check_depth(key.count(".") for key in re.split(r"[=,\n]", re.sub(TOML_TEXT, "", text)))
    return tomllib.loads(text)


def _json(text: str) -> Any:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise InputError(f"has {key} twice; keep one")
        return dict(pairs)

    return json.loads(text, object_pairs_hook=mapping)


def _json_or_yaml(text: str) -> Any:
    """JSON is nearly YAML, but YAML would misread its escapes and its Infinity."""
    with suppress(json.JSONDecodeError):
        return _json(text)
    value = yaml.load(text, SettingsLoader)
    return {} if value is None else value
