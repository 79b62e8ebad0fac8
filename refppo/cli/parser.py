"""Make a command line of functions.

A function's docstring is its command's help. Parameters before `*` are positional and the rest are flags,
each with its help in `Annotated`. `**settings` stands for every setting of a run, and `after_dashes` for
the words after `--`, as they were typed.
"""

import inspect
import re
from argparse import SUPPRESS, Action, ArgumentParser, BooleanOptionalAction, RawDescriptionHelpFormatter
from collections.abc import Callable, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeAlias, get_args, get_origin

from refppo.errors import InputError
from refppo.like import LIBRARIES
from refppo.runs.config_files import read_scalar, read_value
from refppo.runs.settings import Settings
from refppo.validation import unknown_setting


class Result(NamedTuple):
    text: str  # for standard output
    status: int = 0


Command: TypeAlias = Callable[..., Result]


class HelpWantedError(Exception):
    """Its text is the help, which is then printed like any other result."""


class Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=RawDescriptionHelpFormatter, argument_default=SUPPRESS, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")

    def print_help(self, file: object = None) -> NoReturn:
        raise HelpWantedError(self.format_help().rstrip())


def overview(commands: Mapping[str, Command], description: str) -> str:
    """The help of `refppo` itself, with the first line of each command's."""
    parser = Parser(prog="refppo", description=description)
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    listing = parser.add_subparsers(metavar="COMMAND")
    for name, command in commands.items():
        listing.add_parser(name, help=str(command.__doc__).splitlines()[0])
    return parser.format_help().rstrip()


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _kinds(annotation: Any) -> list[Any]:
    """Every type that an annotation mentions: `list[Path] | None` gives list and Path, among others."""
    return [
        get_origin(annotation) or annotation,
        *(kind for part in get_args(annotation) for kind in _kinds(part)),
    ]


def _help(text: object, default: object) -> str:
    """argparse would take a % for a placeholder."""
    whole = str(text) if default is None else f"{text} Default: {default}"
    return whole.replace("%", "%%")


def _add_parameter(parser: Parser, parameter: inspect.Parameter) -> Action:
    annotation, text = get_args(parameter.annotation)
    kinds, is_required = _kinds(annotation), parameter.default is parameter.empty
    convert: Any = next((kind for kind in kinds if kind in (int, float, Path)), None)
    text = _help(text, None if is_required or bool in kinds else parameter.default)
    if parameter.kind != parameter.KEYWORD_ONLY:
        count = "+" if list in kinds else None if is_required else "?"
        options: dict[str, Any] = {"nargs": count, "default": parameter.default}
        return parser.add_argument(
            parameter.name, type=convert, metavar=parameter.name.upper(), help=text, **options
        )
    elif bool in kinds:
        return parser.add_argument(_flag(parameter.name), action="store_true", help=text)
    else:
        options = {"action": "extend", "nargs": "+"} if list in kinds else {}
        return parser.add_argument(_flag(parameter.name), type=convert, help=text, **options)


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


def _add_setting(parser: Parser, name: str) -> Action:
    field = Settings.model_fields[name]
    kinds, text = _kinds(field.annotation), _help(field.description, field.default)
    if bool in kinds:
        return parser.add_argument(_flag(name), action=BooleanOptionalAction, help=text)
    elif dict in kinds or tuple in kinds:
        return parser.add_argument(_flag(name), action="extend", nargs="+", metavar="ITEM", help=text)
    else:
        return parser.add_argument(_flag(name), type=read_scalar, metavar="VALUE", help=text)


def _add_theirs(parser: Parser, name: str) -> list[Action]:
    """Another library's setting, as `--name VALUE`, `--name` or `--no-name`. The help leaves these out."""
    return [
        parser.add_argument(_flag(name), type=read_value, nargs="?", const=True, help=SUPPRESS),
        parser.add_argument(_flag(f"no_{name}"), dest=name, action="store_false", help=SUPPRESS),
    ]


def parse(command: Command, words: list[str]) -> dict[str, Any]:
    """The keyword arguments for the command. What the user left out is left out."""
    parameters = inspect.signature(command).parameters
    parser = Parser(prog=f"refppo {command.__name__}", description=inspect.getdoc(command))
    settings = [name for name in Settings.model_fields if name not in parameters and "settings" in parameters]
    flagged = [each for name, each in parameters.items() if name not in ("settings", "after_dashes")]
    actions = [_add_parameter(parser, each) for each in flagged]
    passed_on = {}
    if "after_dashes" in parameters and "--" in words:
        words, passed_on["after_dashes"] = words[: words.index("--")], words[words.index("--") + 1 :]
    actions += [_add_setting(parser, name) for name in settings]
    theirs = [name for library in LIBRARIES.values() for name in library.names() if "like" in parameters]
    actions += [action for name in set(theirs).difference(settings) for action in _add_theirs(parser, name)]

    # Only whole flags pass. If they could be shortened, a new flag could break a script.
    flags, words = {"--help", *(flag for action in actions for flag in action.option_strings)}, _tidied(words)
    for flag in (word.partition("=")[0] for word in takewhile(lambda word: word != "--", words)):
        if flag.startswith("--") and flag not in flags:
            if settings:
                raise unknown_setting(flag[2:].replace("-", "_"), [*settings, *parameters, *theirs])
            parser.error(f"cannot use {flag}")
    arguments = vars(parser.parse_args(words))
    for name in arguments.keys() & settings:
        if isinstance(arguments[name], list):
            is_mapping = dict in _kinds(Settings.model_fields[name].annotation)
            arguments[name] = read_pairs(arguments[name]) if is_mapping else _read_items(arguments[name])
    return arguments | passed_on


def _tidied(words: list[str]) -> list[str]:
    """--total_steps is --total-steps. A negative number joins its flag, or -1e2 would count as a flag too."""
    tidied: list[str] = []
    for word in words:
        name, equals, value = word.partition("=")
        if re.match(r"-\.?\d", word) and tidied and re.fullmatch(r"--[\w-]+", tidied[-1]):
            tidied[-1] += f"={word}"
        else:
            tidied.append(name.replace("_", "-") + equals + value if word.startswith("--") else word)
    return tidied
