"""Make a command of a function.

Parameters before `*` are positional and the rest are flags, `**settings` stands for every setting of a run,
and the docstring is the help.
"""

import inspect
import re
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, RawDescriptionHelpFormatter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, get_args, get_origin

from refppo.core.validation import unknown_setting
from refppo.errors import InputError
from refppo.runs.config_files import read_scalar, read_value
from refppo.runs.settings import Settings

STYLE: dict[str, Any] = {
    "formatter_class": RawDescriptionHelpFormatter,
    "argument_default": SUPPRESS,
    "allow_abbrev": False,  # or a new flag could break a script that shortens an old one
}


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _kinds(annotation: Any) -> list[Any]:
    """Every type that an annotation mentions: `list[Path] | None` gives list and Path, among others."""
    return [
        get_origin(annotation) or annotation,
        *(kind for part in get_args(annotation) for kind in _kinds(part)),
    ]


def _add_parameter(parser: Parser, parameter: inspect.Parameter) -> None:
    kinds = _kinds(parameter.annotation)
    convert: Any = next((kind for kind in kinds if kind in (int, float, Path)), None)
    if parameter.kind != parameter.KEYWORD_ONLY:
        count = "+" if list in kinds else None if parameter.default is parameter.empty else "?"
        options: dict[str, Any] = {"nargs": count, "default": parameter.default}
        parser.add_argument(parameter.name, type=convert, metavar=parameter.name.upper(), **options)
    elif bool in kinds:
        parser.add_argument(_flag(parameter.name), action="store_true")
    else:
        options = {"action": "extend", "nargs": "+"} if list in kinds else {}
        parser.add_argument(_flag(parameter.name), type=convert, **options)


def _read_items(words: list[str]) -> Any:
    """`64 64`, `64,64` and `[64, 64]` are the same list."""
    return [read_scalar(word) for word in " ".join(words).strip("[]()").replace(",", " ").split()]


def read_pairs(words: list[str]) -> Any:
    """`a=1 b=2` and `{"a": 1, "b": 2}` are the same arguments."""
    pairs: list[tuple[str, Any]] = []
    for word in words:
        if word.startswith("{") and isinstance(mapping := read_value(word), dict):
            pairs += mapping.items()
        elif "=" in word:
            key, _, text = word.partition("=")
            pairs.append((key, read_value(text)))
        else:
            raise InputError(f"cannot read the argument {word!r}; write key=value")
    if len(dict(pairs)) < len(pairs):
        raise InputError(f"a key comes twice in {' '.join(words)}; keep one")
    return dict(pairs)


def _add_setting(parser: Parser, name: str) -> None:
    field = Settings.model_fields[name]
    kinds, text = _kinds(field.annotation), f"{field.description} Default: {field.default}"
    if bool in kinds:
        parser.add_argument(_flag(name), action=BooleanOptionalAction, help=text)
    elif dict in kinds or tuple in kinds:
        parser.add_argument(_flag(name), action="extend", nargs="+", metavar="ITEM", help=text)
    else:
        parser.add_argument(_flag(name), type=read_scalar, metavar="VALUE", help=text)


def parse(command: Callable[..., int], words: list[str]) -> dict[str, Any]:
    """The keyword arguments for the command. What the user left out is left out."""
    parameters = inspect.signature(command).parameters
    parser = Parser(f"refppo {command.__name__}", description=inspect.getdoc(command), **STYLE)
    parser._negative_number_matcher = re.compile(r"-\.?\d")  # or argparse would take -1e2 for a flag
    settings = [name for name in Settings.model_fields if name not in parameters and "settings" in parameters]
    for parameter in parameters.values():
        if parameter.kind != parameter.VAR_KEYWORD:
            _add_parameter(parser, parameter)
    for name in settings:
        _add_setting(parser, name)

    namespace, rest = parser.parse_known_args(map(_hyphenated, words))
    if rest and settings and rest[0].startswith("--"):
        raise unknown_setting(rest[0].partition("=")[0][2:].replace("-", "_"), [*settings, *parameters])
    if rest:
        parser.error(f"cannot use {rest[0]}")
    arguments = vars(namespace)
    for name in arguments.keys() & settings:
        if isinstance(arguments[name], list):
            is_mapping = dict in _kinds(Settings.model_fields[name].annotation)
            arguments[name] = read_pairs(arguments[name]) if is_mapping else _read_items(arguments[name])
    return arguments


def _hyphenated(word: str) -> str:
    """--total_steps is --total-steps."""
    name, equals, value = word.partition("=")
    return name.replace("_", "-") + equals + value if word.startswith("--") else word
