"""Reads a function's signature: which formula it is about, and which input each parameter means."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Case, Formula
from refppo.oracle.names import implied, in_a_function, marks_starts, our_name

# These mean something else if another parameter has that meaning, or if their default is tiny:
# eps may guard a division, and tau may blend a target network.
LOOSE = {"tau": "gae_lambda", "eps": "clip_range", "epsilon": "clip_range"}
TINY = 0.01
# "Next" is said of what follows each step, and of what follows the last one.
OTHER_SENSE = {"next_values": "last_value", "last_value": "next_values"}
# A loss over tokens may take one advantage for each response, and may number each row's responses anew.
OTHER_SHAPE = {"advantages": "response_advantages", "segment_ids": "row_segment_ids"}


@dataclass
class Binding:
    """One reading of a function's parameters. Calling it with inputs by our names calls the function."""

    function: Callable[..., Any]
    formula: Formula
    parameters: Sequence[inspect.Parameter]
    meanings: dict[str, str]
    withheld: Sequence[str] = ()  # parameters that keep their defaults though they have a meaning

    @property
    def asked(self) -> list[str]:
        return [*dict.fromkeys(self.meanings.values())]

    @property
    def defaults(self) -> Case:
        """The parameters that mean no input, with the values that they keep."""
        return {each.name: each.default for each in self.parameters if each.name not in self.meanings}

    def __call__(self, inputs: Case) -> Any:
        arguments = {
            parameter: inputs[name]
            for parameter, name in self.meanings.items()
            if parameter not in self.withheld
        }
        positional = [
            arguments.pop(each.name, each.default)
            for each in self.parameters
            if each.kind is each.POSITIONAL_ONLY
        ]
        return self.function(*positional, **arguments)


def bind(function: Callable[..., Any], formulas: Sequence[Formula]) -> list[Binding]:
    """The readings of the parameters for the formula that they point to, the most usual one first."""
    try:
        # A module passes all its arguments on to its forward.
        signature = inspect.signature(getattr(function, "forward", function))
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot read the parameters of {function!r}: wrap it in a lambda") from error
    named = [p for p in signature.parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    matches = [(formula, _match(named, formula)) for formula in formulas]
    formula, meanings = min(matches, key=lambda match: (len(_missing(*match)), -len(match[1])))
    unknown = [p.name for p in named if p.name not in meanings and p.default is p.empty]
    missing = _missing(formula, meanings)
    inputs = [name for each in formulas if each.name == formula.name for name in each.needs + each.extras]
    offer = f"it offers {', '.join(dict.fromkeys(inputs))}"
    if unknown:
        raise InputError(f"{formula.name} has no input called {unknown[0]}: {offer}")
    if missing:
        raise InputError(f"{formula.name} needs a parameter for {missing[0]}: {offer}")
    return [Binding(function, formula, named, reading) for reading in _readings(named, meanings, formula)]


def _match(parameters: Sequence[inspect.Parameter], formula: Formula) -> dict[str, str]:
    offered = formula.needs + formula.extras
    names = [parameter.name for parameter in parameters]
    if not names:  # only **keywords
        return {name: name for name in offered}
    special = {spelling: name for name in offered for spelling in (name, name.removesuffix("s"))}
    if marks_starts(names):
        special["dones"] = "episode_starts"
    words = {name: our_name(name) or name for name in names}
    # Beside new_values, values are the old ones.
    words = {name: f"old_{word}" if f"new_{word}" in words.values() else word for name, word in words.items()}
    words = {name: word.removeprefix("new_") for name, word in words.items()}
    meanings = {name: special.get(word) or in_a_function(word) for name, word in words.items()}
    for parameter in parameters:
        is_tiny = isinstance(parameter.default, float) and parameter.default < TINY
        if parameter.name in LOOSE and LOOSE[parameter.name] not in meanings.values() and not is_tiny:
            meanings[parameter.name] = LOOSE[parameter.name]
    return {name: meaning for name, meaning in meanings.items() if meaning in offered}


def _missing(formula: Formula, meanings: Mapping[str, str]) -> list[str]:
    return [name for name in formula.needs if name not in implied(meanings.values())]


def _readings(
    parameters: Sequence[inspect.Parameter], meanings: Mapping[str, str], formula: Formula
) -> list[dict[str, str]]:
    """Each way to take the ambiguous names that the rest of the signature leaves open."""
    senses = {name: [meaning] for name, meaning in meanings.items()}
    for parameter in parameters:
        meaning = meanings.get(parameter.name)
        if meaning in OTHER_SENSE and "next" in parameter.name.lower():
            # One number cannot stand for every step, and neither does the next_value beside a next_done.
            is_last = isinstance(parameter.default, Real) or (
                meaning == "last_value" and marks_starts(meanings)
            )
            senses[parameter.name] = ["last_value"] if is_last else [meaning, OTHER_SENSE[meaning]]
        if meaning in OTHER_SHAPE and OTHER_SHAPE[meaning] in formula.extras:
            senses[parameter.name].append(OTHER_SHAPE[meaning])
    choices = list(product(*senses.values()))
    most = max(len(set(choice)) for choice in choices)  # two parameters seldom mean the same
    return [dict(zip(senses, choice)) for choice in choices if len(set(choice)) == most]
