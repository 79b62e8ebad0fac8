"""Read settings as people type them: in YAML, TOML or JSON files, and on the command line."""

import codecs
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from refppo.errors import InputError
from refppo.files import check_version

VERSION = 1
LARGEST_FILE = 100_000
DEEPEST_NESTING = 16
WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
NOTHING = ("none", "null", "~", "")


def read_scalar(text: str) -> Any:
    """Python's numbers, since YAML's own rules take 3e-4 for text and 010 for eight.

    >>> [read_scalar(text) for text in ("3e-4", "100_000", "010", "No", "null", "4x4")]
    [0.0003, 100000, 10, False, None, '4x4']
    """
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return None if text.lower() in NOTHING else WORDS.get(text.lower(), text)


def read_value(text: str) -> Any:
    """A value from the command line: a scalar, or YAML if it opens with a bracket or a quote."""
    return read_yaml(text, repr(text)) if text.startswith(("[", "{", '"', "'")) else read_scalar(text)


def read_yaml(text: str, source: str) -> Any:
    try:
        depth = 0
        for event in yaml.parse(text):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > DEEPEST_NESTING:
                raise InputError(f"{source} is nested more than {DEEPEST_NESTING} deep")
            if isinstance(event, yaml.AliasEvent):
                raise InputError(f"{source} uses the alias *{event.anchor}; write the value out")
        return _convert(yaml.compose(text), source)
    except yaml.YAMLError as error:
        raise InputError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from None


def _convert(node: yaml.Node | None, source: str) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return node.value if node.style else read_scalar(node.value)
    if isinstance(node, yaml.SequenceNode):
        return [_convert(item, source) for item in node.value]
    mapping = {}
    for key, value in node.value if node else []:
        if type(_convert(key, source)) in (int, float):
            raise InputError(f"{source} has the key {key.value}, but keys can only be text; quote it")
        if str(key.value) in mapping:
            raise InputError(f"{source} has {key.value} again on line {key.start_mark.line + 1}; keep one")
        mapping[str(key.value)] = _convert(value, source)
    return mapping


def read_config(path: Path) -> dict[str, Any]:
    """The settings in a file. A run's own config.json is such a file."""
    with path.open("rb") as file:
        content, more = file.read(LARGEST_FILE), file.peek()
    if more:
        raise InputError(f"{path} is larger than {LARGEST_FILE} bytes, so it is no config file")
    try:
        # Windows PowerShell saves text as UTF-16.
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = codecs.utf_16_decode(content)[0] if is_wide else content.removeprefix(codecs.BOM_UTF8).decode()
        if path.suffix.lower() == ".toml":
            settings = tomllib.loads(text)
        else:
            # JSON is YAML, apart from the tabs that may indent it.
            settings = read_yaml(text.expandtabs() if path.suffix.lower() == ".json" else text, str(path))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as that") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path} holds no settings; write `name: value` lines, or name a TOML file .toml")
    check_version(path, settings.pop("format_version", VERSION), VERSION)
    for name in [name for name in settings if "-" in name]:  # spelt like a flag
        if name.replace("-", "_") in settings:
            raise InputError(f"{path} has {name} in two spellings; keep one")
        settings[name.replace("-", "_")] = settings.pop(name)
    return settings


def merge(*layers: dict[str, Any]) -> dict[str, Any]:
    """The later one wins. Mappings are merged, so that naming one of env_kwargs keeps the others."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            are_mappings = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merged[name] | value if are_mappings else value
    return merged
