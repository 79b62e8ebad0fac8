"""Gives a function the inputs that its parameters name, and turns what it returns into a trial."""

import inspect
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from refppo.oracle.diagnosis import Trial
from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Case, Formula
from refppo.oracle.frameworks import Caller, to_numpy
from refppo.oracle.names import implied, marks_starts, our_name

LAYOUTS = ("time-major", "batch-major", "single")
# Ways to hand over an array, tried in turn until the function runs.
STYLES: tuple[Callable[[Array], Any], ...] = (
    lambda array: array,
    lambda array: np.where(array, 1.0, 0.0) if array.dtype == bool else array,
    lambda array: [np.asarray(row) for row in array],
)
# Words that a file keeps apart from these, or has no use for.
IN_A_FUNCTION = {
    "response_mask": "mask",
    "action_mask": "mask",
    "value_clip_range": "clip_range",
    "mu": "mean",
    "sigma": "std",
    "logstd": "log_std",
}
# These mean something else if another parameter has that meaning, or if their default is tiny:
# eps may guard a division, and tau may blend a target network.
LOOSE = {"tau": "gae_lambda", "eps": "clip_range", "epsilon": "clip_range"}
TINY = 0.01


def bind(
    function: Callable[..., Any], formulas: Sequence[Formula]
) -> tuple[Formula, list[str], Callable[[Case], Any], list[str]]:
    """The formula that the parameters point to, the inputs that they name, a call by those names, and the
    parameters that it leaves at their defaults."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot read the parameters of {function!r}: wrap it in a lambda") from error
    named = [p for p in signature.parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    matches = [(formula, _match(named, formula)) for formula in formulas]
    formula, meanings = min(matches, key=lambda match: (len(_missing(*match)), -len(match[1])))
    unknown = [p.name for p in named if p.name not in meanings and p.default is p.empty]
    missing = _missing(formula, meanings)
    offer = f"it offers {', '.join(formula.needs + formula.extras)}"
    if unknown:
        raise InputError(f"{formula.name} has no input called {unknown[0]}: {offer}")
    if missing:
        raise InputError(f"{formula.name} needs a parameter for {missing[0]}: {offer}")

    def call(inputs: Case) -> Any:
        arguments = {parameter: inputs[name] for parameter, name in meanings.items()}
        positional = [arguments.pop(p.name, p.default) for p in named if p.kind is p.POSITIONAL_ONLY]
        return function(*positional, **arguments)

    return formula, list(meanings.values()), call, [p.name for p in named if p.name not in meanings]


def _match(parameters: Sequence[inspect.Parameter], formula: Formula) -> dict[str, str]:
    offered = formula.needs + formula.extras
    names = [parameter.name for parameter in parameters]
    if not names:  # only **keywords
        return {name: name for name in offered}
    singulars = {name.removesuffix("s"): name for name in offered}
    special = singulars | IN_A_FUNCTION | ({"dones": "episode_starts"} if marks_starts(names) else {})
    words = {name: (our_name(name) or name).removeprefix("new_") for name in names}
    meanings = {name: special.get(word, word) for name, word in words.items()}
    for parameter in parameters:
        is_tiny = isinstance(parameter.default, float) and parameter.default < TINY
        if parameter.name in LOOSE and LOOSE[parameter.name] not in meanings.values() and not is_tiny:
            meanings[parameter.name] = LOOSE[parameter.name]
    return {name: meaning for name, meaning in meanings.items() if meaning in offered}


def _missing(formula: Formula, meanings: Mapping[str, str]) -> list[str]:
    return [name for name in formula.needs if name not in implied(meanings.values())]


def as_seen(formula: Formula, case: Case, asked: Collection[str]) -> tuple[Case, list[str]]:
    """The case less what a function of these inputs could not know, and what that leaves unchecked."""
    known = implied(asked)
    neutral = {
        name: np.full_like(case[name], value) for name, value in formula.neutral.items() if name not in known
    }
    return formula.hide(case | neutral, known)


def make_trial(formula: Formula, case: Case, outputs: Mapping[str, Any]) -> Trial:
    """Hold outputs to the shapes of the definition, up to axes of length 1. A loss may be left unaveraged."""
    answer = {}
    for name, output in outputs.items():
        yours, shape = to_numpy(output), np.shape(formula.compute(name, case))
        if not shape:
            yours = np.array(yours.mean())
        if yours.squeeze().shape != np.empty(shape).squeeze().shape:
            raise ValueError(f"{name} has shape {list(yours.shape)} where {list(shape)} is expected")
        answer[name] = yours.reshape(shape)
    arrays = [*answer.values(), *(case[name] for name in formula.grids)]
    largest = max(np.abs(array).max(initial=1, where=np.isfinite(array)) for array in arrays)
    return Trial(formula, case, answer, case.get("tolerance", formula.tolerance * largest))


def failed_trial(formula: Formula, case: Case, error: BaseException) -> Trial:
    return Trial(formula, case, {}, error=f"{type(error).__name__}: {error}")


@dataclass(frozen=True)
class Adapter:
    """One way of calling a function."""

    formula: Formula
    asked: list[str]
    caller: Caller
    layout: str
    style: Callable[[Array], Any]

    def run(self, case: Case) -> Trial:
        if self.layout == "single":  # the environments, one after another
            case = case | {name: case[name].T.ravel()[:, None] for name in self.formula.grids}
        case, _ = as_seen(self.formula, case, self.asked)
        inputs = {name: self._handed_over(name, case) for name in self.asked}
        try:
            with warnings.catch_warnings(action="ignore"):
                result, gradients = self.caller(inputs)
                outputs = self._named(self.formula.read(result, case))
                if self.layout == "batch-major":
                    outputs = {name: to_numpy(output).squeeze().T for name, output in outputs.items()}
                outputs |= {f"{name}_gradient": gradient for name, gradient in gradients.items()}
                return make_trial(self.formula, case, outputs)
        except (Exception, SystemExit) as error:
            return failed_trial(self.formula, case, error)

    def _handed_over(self, name: str, case: Case) -> Any:
        value = self.formula.compute(name, case)
        if isinstance(value, list):
            return [self._laid_out(item) for item in value]
        return self._laid_out(value) if np.ndim(value) else np.asarray(value).item()

    def _laid_out(self, array: Array) -> Any:
        if self.layout == "single":
            array = array[..., 0]
        if self.layout == "batch-major":
            array = array.T
        return self.style(array) if array.ndim else array

    def _named(self, result: Any) -> dict[str, Any]:
        if isinstance(result, dict):
            result = {our_name(name) or name: value for name, value in result.items()}
            first, *optional = self.formula.outputs
            return {first: result[first]} | {name: result[name] for name in optional if name in result}
        results = result if isinstance(result, tuple) and result else (result,)
        return dict(zip(self.formula.outputs, results))
