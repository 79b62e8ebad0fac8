"""Runs the user's adapter on a case, and refuses an answer that only a wrong adapter would give."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, TypeAlias

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array
from refppo.oracle.frameworks import to_numpy
from refppo.oracle.update.cases import UpdateCase
from refppo.oracle.update.step import flat

Adapter: TypeAlias = Callable[[UpdateCase], Mapping[str, Any] | None]
TERMS = ("policy_loss", "value_loss", "weighted_value_loss", "entropy", "entropy_loss", "kl", "clip_fraction")
TABLES = {"gradients": "_gradient", "weights": ""}  # each with the ending that its arrays' names get
ALMOST = 0.98  # of the longest move; Adam's epsilon shortens the others a little


class AdapterRaisedError(InputError):
    """The adapter, or the library under it, raised an error."""


def ask(adapter: Adapter, name: str, case: UpdateCase) -> dict[str, Array]:
    """The adapter's numbers by name, in the order of the update. None from it is no numbers."""
    try:
        result = adapter(deepcopy(case))
    except (Exception, SystemExit) as error:
        raise AdapterRaisedError(
            f"the adapter raised {error!r} on the case {name!r}: "
            "mend it, or return None if the library refuses such a case on purpose"
        ) from error
    if result is None:
        return {}
    keys = [*TERMS, *TABLES]
    if not isinstance(result, Mapping) or not set(result) <= set(keys):
        raise InputError(
            f"the adapter returned {_sketch(result)}: return a dict with any of {', '.join(keys)}"
        )
    answer = {term: to_numpy(_numbers(term, result[term]).mean()) for term in TERMS if term in result}
    for key, ending in TABLES.items():
        if key in result:
            answer |= {name + ending: array for name, array in _table(key, result[key], case).items()}
    return answer


def check_moved(answer: dict[str, Array], case: UpdateCase) -> None:
    """Refuse weights that cannot have come from one step of SGD on the whole batch."""
    if set(case.weights) <= set(answer):
        moves = np.abs(flat({name: answer[name] - case.weights[name] for name in case.weights}))
        if not moves.any():
            raise InputError("the adapter returned the weights that it was given: read them after the update")
        if np.median(moves) > ALMOST * moves.max():
            raise InputError(
                "most weights moved equally far, as in Adam's first step, but the case asks for SGD: "
                "have the adapter use case.optimizer"
            )


def _sketch(result: Any) -> str:
    return f"the keys {list(result)}" if isinstance(result, Mapping) else f"a {type(result).__name__}"


def _table(key: str, table: Any, case: UpdateCase) -> dict[str, Array]:
    if not isinstance(table, Mapping) or not set(case.weights) <= set(table):
        raise InputError(
            f"the adapter returned {_sketch(table)} as {key}: give a dict of {', '.join(case.weights)}"
        )
    return {name: _array(f"{key}[{name!r}]", table[name], like.shape) for name, like in case.weights.items()}


def _numbers(name: str, value: Any) -> Array:
    try:
        array = to_numpy(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"the adapter returned {_sketch(value)} as {name}: give numbers") from error
    if not array.size:
        raise InputError(f"the adapter's {name} is empty: give numbers, or leave it out")
    return array


def _array(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    """In this shape, which it must have up to axes of length 1."""
    array = _numbers(name, value)
    if array.squeeze().shape != np.empty(shape).squeeze().shape:
        raise InputError(f"the adapter returned {name} in the shape {list(array.shape)}: give {list(shape)}")
    return array.reshape(shape)
