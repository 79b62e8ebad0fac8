"""Hands a case to a function in the form that it takes, and turns what it returns into a trial."""

import warnings
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np

from refppo.oracle.binding import Binding
from refppo.oracle.formula import Array, Case, Formula
from refppo.oracle.frameworks import Caller, make_caller, to_numpy
from refppo.oracle.names import STAND_INS, implied, our_name
from refppo.oracle.trial import Trial

LAYOUTS = ("time-major", "batch-major", "single")
STEP = float(np.finfo(np.float32).eps)  # of a finite difference, which is taken in float64
LEAST_SCALE = 1e-3  # of a relative tolerance, since an answer near 0 may be what is left of larger terms


def flags_as_floats(array: Array) -> Array:
    return array.astype(np.float32) if array.dtype == bool else array


def as_rows(array: Array) -> list[Array]:
    return [np.asarray(row) for row in array]


# Ways to hand over an array, tried in turn until the function runs.
STYLES = (np.asarray, flags_as_floats, as_rows)


def as_seen(formula: Formula, case: Case, asked: Collection[str]) -> tuple[Case, list[str]]:
    """The case without what a function of these inputs could not know, and what that leaves unchecked."""
    known = implied(asked)
    neutral = {
        name: np.full_like(case[name], value) for name, value in formula.neutral.items() if name not in known
    }
    return formula.hide(case | neutral, known)


def make_trial(formula: Formula, case: Case, outputs: Mapping[str, Any]) -> Trial:
    """Give outputs the definition's shapes, up to axes of length 1. A loss may be left unaveraged."""
    answer = {}
    for name, output in outputs.items():
        yours, shape = to_numpy(output), np.shape(formula.compute(name, case))
        if not shape:
            yours = np.array(yours.mean())
        if yours.squeeze().shape != np.empty(shape).squeeze().shape:
            raise ValueError(f"{name} has shape {list(yours.shape)} where {list(shape)} is expected")
        answer[name] = yours.reshape(shape)
    # A number that is not judged, such as -1e9 on padding, must not widen the tolerance.
    judged = formula.compute("judged", case)
    arrays = [np.where(judged, yours, formula.compute(name, case)) for name, yours in answer.items()]
    least = LEAST_SCALE
    if not formula.compute("is_relative", case):
        least, arrays = 1, arrays + [case[name] for name in formula.grids]
    largest = max(np.abs(array).max(initial=least, where=np.isfinite(array)) for array in arrays)
    return Trial(formula, case, answer, case.get("tolerance", formula.tolerance * largest), is_small=True)


def failed_trial(formula: Formula, case: Case, error: BaseException) -> Trial:
    return Trial(formula, case, {}, error=f"{type(error).__name__}: {error}")


def chain_rule(formula: Formula, case: Case, gradient: Any, given: str, source: str) -> Array:
    """Turn a gradient in the input `given`, such as std, into one in its `source`, such as log_std."""
    start, before = formula.compute(source, case), formula.compute(given, case)
    parts = [to_numpy(part) for part in gradient]  # rows, or batches of any lengths
    total = np.empty(start.shape)
    for index in np.ndindex(start.shape):
        nudged = start.copy()
        nudged[index] += STEP
        after = formula.compute(given, case | {source: nudged})
        total[index] = sum(np.vdot(part, new - old) for part, new, old in zip(parts, after, before)) / STEP
    return total


@dataclass
class Adapter:
    """One way of calling a function."""

    binding: Binding
    framework: str = "numpy"
    layout: str = LAYOUTS[0]
    style: Any = STYLES[0]
    # The inputs to differentiate, each with the one in whose terms its gradient is compared.
    sources: dict[str, str] = field(default_factory=dict)

    @property
    def formula(self) -> Formula:
        return self.binding.formula

    @cached_property
    def caller(self) -> Caller:
        return make_caller(
            self.framework, lambda inputs: self._in_order(self.binding(inputs)), [*self.sources]
        )

    def differentiating(self, case: Case) -> Self:
        """The same way of calling, with gradients in the differentiated arrays and those made from them."""
        inputs = self.inputs(self.seen(case))
        # A function may use ratios and log_probs in any mixture, so only the total in log_probs is defined.
        preferred = sorted(
            self.formula.differentiated, key=lambda name: (name not in inputs, name in STAND_INS)
        )
        sources: dict[str, str] = {}
        for source, name in product(preferred, inputs):
            if source in implied([name]) and not isinstance(inputs[name], float):
                sources.setdefault(name, source)
        return replace(self, sources=sources)

    def seen(self, case: Case) -> Case:
        if self.layout == "single":
            case = case | {name: self._joined(case[name]) for name in self.formula.grids}
        return as_seen(self.formula, case, self.binding.asked)[0]

    def inputs(self, seen: Case) -> Case:
        return {name: self._handed_over(self.formula.given(name, seen)) for name in self.binding.asked}

    def run(self, case: Case) -> Trial:
        case = self.seen(case)
        inputs = self.inputs(case)
        try:
            with warnings.catch_warnings(action="ignore"):
                result, gradients = self.caller(inputs)
                outputs = dict(zip(self.formula.outputs, self._read(result, case)))
                if self.layout == "batch-major":
                    outputs = {name: to_numpy(output).squeeze().T for name, output in outputs.items()}
                return make_trial(self.formula, case, outputs | self._totals(gradients, case))
        except (Exception, SystemExit) as error:
            return failed_trial(self.formula, case, error)

    def unread(self, case: Case) -> list[str]:
        """What the function returns beyond the formula's outputs, by key or by place."""
        case = self.seen(case)
        with suppress(Exception, SystemExit), warnings.catch_warnings(action="ignore"):
            result, _ = make_caller(self.framework, self.binding)(self.inputs(case))
            if isinstance(result, Mapping):
                return [key for key in result if key not in self._keys(result).values()]
            places = range(len(self.formula.outputs), len(self._read(result, case)))
            return [f"result[{place}]" for place in places]
        return []  # a function with a state may crash on a case that it has answered before

    def _joined(self, grid: Array) -> Array:
        """The environments, or the responses, one after another as if they were one."""
        return grid.ravel()[None] if "response" in self.formula.axes else grid.T.ravel()[:, None]

    def _handed_over(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._laid_out(item) for item in value]
        return self._laid_out(value) if np.ndim(value) else np.asarray(value).item()

    def _laid_out(self, array: Array) -> Any:
        if self.layout == "single":
            array = array[0] if "response" in self.formula.axes else array[..., 0]
        if self.layout == "batch-major":
            array = array.T
        return self.style(array) if array.ndim else array

    def _keys(self, result: Mapping[str, Any]) -> dict[str, str]:
        """The key under which each output is found. The first may go by the formula's name."""
        keys = {our_name(key) or key: key for key in result}
        first, *optional = self.formula.outputs
        named = {first: keys.get(first) or keys.get(self.formula.name, first)}
        return named | {name: keys[name] for name in optional if name in keys}

    def _in_order(self, result: Any) -> Any:
        if isinstance(result, Mapping):
            return tuple(result[key] for key in self._keys(result).values())
        return result

    def _read(self, result: Any, case: Case) -> tuple[Any, ...]:
        result = self.formula.read(result, case)
        return result if isinstance(result, tuple) and result else (result,)

    def _totals(self, gradients: Case, case: Case) -> Case:
        totals: Case = {}
        for name, gradient in gradients.items():
            source = self.sources[name]
            part = (
                to_numpy(gradient)
                if source == name
                else chain_rule(self.formula, case, gradient, name, source)
            )
            totals[f"{source}_gradient"] = totals.get(f"{source}_gradient", 0) + part
        return totals
