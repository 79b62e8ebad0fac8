"""Turn another library's settings into refppo's, and say what still differs."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from refppo.errors import InputError, one_line
from refppo.like.cleanrl import CleanRL, CleanRLContinuous
from refppo.like.library import Library
from refppo.like.sb3 import SB3
from refppo.validation import unknown_setting

LIBRARIES: dict[str, type[Library]] = {
    "sb3": SB3,
    "cleanrl": CleanRL,
    "cleanrl-continuous": CleanRLContinuous,
}
NO_CONVENTION = "total_steps", "threads"  # a value of the user's own makes refppo no less like the library


class Translation(NamedTuple):
    settings: dict[str, Any]
    report: str


def find_library(name: str) -> type[Library]:
    if name not in LIBRARIES:
        raise InputError(f"refppo cannot train like {name!r}; choose from {', '.join(LIBRARIES)}")
    return LIBRARIES[name]


def refusal(name: str, known: Collection[str]) -> InputError:
    """For a setting that is not among the known. Another library's may need converting, not renaming."""
    for key, library in LIBRARIES.items():
        if name in library.names():
            return InputError(
                f"there is no setting {name!r}; it is one of {library.title}, "
                f"which `--like {key}` and Config.like({key!r}, ...) convert"
            )
    return unknown_setting(name, known)


def translate(
    key: str, own_names: Collection[str], plain: Mapping[str, Any], *layers: Mapping[str, Any]
) -> Translation:
    """A later layer overrides an earlier one, and a name that only refppo has overrides what they convert to.

    `plain` has the values that hold for the settings which the library has no word for.

    >>> translate("cleanrl", [], {}, {"num_steps": 100, "num_minibatches": 8}).settings["minibatch_size"]
    50
    """
    library = find_library(key)
    given = {name: value for layer in layers for name, value in library.flatten(layer).items()}
    own = {name: value for name, value in given.items() if name not in library.names()}
    for name in own:
        if name not in own_names:
            raise refusal(name, [*library.names(), *own_names])
    theirs = library(**{name: value for name, value in given.items() if name in library.model_fields})
    settings = {name: plain[name] for name in plain if name not in NO_CONVENTION} | theirs.convert()

    differences = [*theirs.differences()]
    for name, (reason, *harmless) in library.lacking.items():
        if given.get(name) not in (None, *harmless):
            differences.append(f"{name}={one_line(given[name])} is not applied: {reason}.")
    if idle := [name for name in given if name in library.idle]:
        differences.append(f"These do not affect learning, and are not applied: {', '.join(idle)}.")
    for name, value in own.items():
        if name in settings and _as_list(settings[name]) != _as_list(value):
            differences.append(f"{name} is {value}, as you gave it, and not {settings[name]}.")
    return Translation(
        settings | own, "\n- ".join([f"What still differs from {library.title}:", *differences])
    )


def _as_list(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value
