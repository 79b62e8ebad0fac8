"""Read settings from YAML, TOML and JSON files, each with its own library, and from the command line.

A byte-order mark, CRLF and UTF-16 are accepted. A repeated key, or one that is not text, is refused.
"""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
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
TOML_TEXT = r'"""(?:\\.|.)*?(?:"{3,5}|\Z)|"(?:\\.|[^"\n])*"?|' + r"'{3}.*?(?:'{3,5}|\Z)|'[^'\n]*'?|#[^\n]*"


def read_scalar(text: str) -> Any:
    """A word from the command line, with numbers as Python reads them.

    >>> [read_scalar(text) for text in ("3e-4", "100_000", "010", "No", "null", "4x4")]
    [0.0003, 100000, 10, False, None, '4x4']
    """
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return None if text.lower() in NOTHING else WORDS.get(text.lower(), text)


class _WordsLoader(SettingsLoader):
    """On the command line, a word inside brackets means what it means alone."""

    forms: Mapping[str, str] = {".*": "!word"}


_WordsLoader.add_constructor("!word", lambda _, node: read_scalar(node.value))


def read_value(text: str) -> Any:
    """A value from the command line: a scalar, or JSON or YAML if it opens with a bracket or a quote."""
    if text.startswith(("[", "{", '"', "'")):
        return _parse(text, repr(text), "YAML", partial(_json_or_yaml, loader=_WordsLoader))
    return read_scalar(text)


def read_config(path: Path) -> dict[str, Any]:
    """The settings in a file. A run's own config.json is such a file."""
    with path.open("rb") as file:
        content, more = file.read(LARGEST_FILE), file.peek()
    if more:
        raise InputError(f"{path} is larger than {LARGEST_FILE} bytes, the limit for a config file")
    return settings_in(content, path)


def settings_in(content: bytes, path: Path) -> dict[str, Any]:
    try:
        text = content.decode(json.detect_encoding(content))  # Windows PowerShell saves text as UTF-16
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as that") from None
    readers: dict[str, Any] = {".toml": ("TOML", _toml), ".json": ("JSON", _json)}
    settings = _parse(text, str(path), *readers.get(path.suffix.lower(), ("YAML", _json_or_yaml)))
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


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """The later one wins. Mappings are merged, so that naming one of env_kwargs keeps the others."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            are_mappings = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merged[name] | value if are_mappings else value
    return merged


def _parse(text: str, source: str, form: str, parse: Callable[[str], Any]) -> Any:
    try:
        value = parse(text)
        if max(_depths(value)) > DEEPEST_NESTING:
            raise InputError(TOO_DEEP)
    except InputError as error:
        raise InputError(f"{source} {error}") from None
    except RecursionError:
        raise InputError(f"{source} {TOO_DEEP}") from None
    except Exception as error:  # for a value that does not fit its tag, PyYAML raises whatever it runs into
        raise InputError(f"{source} is not valid {form}: {' '.join(str(error).split())}") from None
    return value


def _depths(value: Any, depth: int = 0) -> Iterator[int]:
    yield depth
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _depths(part, depth + 1)


def _toml(text: str) -> Any:
    # The parser's memory grows with the square of a dotted key's length, so that is checked first.
    punctuation = "".join(re.findall(rf"{TOML_TEXT}|([.=,\n])", text, re.DOTALL))
    if "." * DEEPEST_NESTING in punctuation:
        raise InputError(TOO_DEEP)
    return tomllib.loads(text)


def _json(text: str) -> Any:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise InputError(f"has {key} twice; keep one")
        return dict(pairs)

    return json.loads(text, object_pairs_hook=mapping)


def _json_or_yaml(text: str, loader: type[SettingsLoader] = SettingsLoader) -> Any:
    """JSON is nearly YAML, but YAML would misread its escapes and its Infinity."""
    with suppress(json.JSONDecodeError):
        return _json(text)
    value = yaml.load(text, loader)
    return {} if value is None else value
