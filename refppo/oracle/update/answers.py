"""Runs the user's adapter on a case, and refuses an answer that only a wrong adapter would give."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array
from refppo.oracle.frameworks import to_numpy
from refppo.oracle.update.cases import UpdateCase
from refppo.oracle.update.step import flat

Adapter: TypeAlias = Callable[[UpdateCase], Mapping[str, Any] | None]
TERMS = ("policy_loss", "value_loss", "weighted_value_loss", "entropy", "entropy_loss", "kl", "clip_fraction")
TABLES = {"gradients": "_gradient", "weights": ""}  # each with the ending that its arrays' names get
SETTINGS = (
    *("minibatch_size", "epochs", "optimizer", "learning_rate"),
    *("clip_range", "value_coef", "entropy_coef", "max_grad_norm"),
)
WHOLESALE = ("__dict__", "__reduce_ex__")  # vars(), copy and pickle get every attribute through these
ALMOST = 0.98  # of the longest move; Adam's epsilon shortens the others a little


class AdapterRaisedError(InputError):
    """The adapter, or the library under it, raised an error."""


class Answer(NamedTuple):
    numbers: dict[str, Array]  # by name, in the order of the update
    unread: list[str]  # the settings that the adapter never looked at, and so cannot have passed on


class Watched(UpdateCase):
    """A case that notes which of its attributes are read."""

    __slots__ = ("_read",)  # so that vars() shows only the case
    _read: set[str]

    def __new__(cls, **fields: Any) -> Self:
        case = super().__new__(cls)
        case._read = set()
        return case

    def __getattribute__(self, name: str) -> Any:
        super().__getattribute__("_read").update(SETTINGS if name in WHOLESALE else [name])
        return super().__getattribute__(name)


def ask(adapter: Adapter, name: str, case: UpdateCase) -> Answer:
    """Run the adapter on a copy of the case. If it returns None, the answer has no numbers."""
    watched = Watched(**deepcopy(vars(case)))
    try:
        result = adapter(watched)
    except (Exception, SystemExit) as error:
        raise AdapterRaisedError(
            f"the adapter raised {error!r} on the case {name!r}: "
            "fix it, or return None if the library refuses such a case on purpose"
        ) from error
    result = {} if result is None else result
    keys = [*TERMS, *TABLES]
    if not isinstance(result, Mapping) or not set(result) <= set(keys):
        raise InputError(
            f"the adapter returned {_sketch(result)}: return a dict with any of {', '.join(keys)}"
        )
    answer = {term: to_numpy(_numbers(term, result[term]).mean()) for term in TERMS if term in result}
    unread = [setting for setting in SETTINGS if setting not in watched._read]
    for key in TABLES:
        if key in result:
            answer |= _table(key, result[key], case)
            unread += sorted(case.weights.keys() - result[key].keys() - set(unread))
    return Answer(answer, unread)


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
    """A policy with a fixed standard deviation may leave out log_std, which then stays where it was."""
    if not isinstance(table, Mapping) or not case.weights.keys() - {"log_std"} <= set(table):
        raise InputError(
            f"the adapter returned {_sketch(table)} as {key}: give a dict of {', '.join(case.weights)}"
        )
    arrays = {}
    for name, start in case.weights.items():
        value = table.get(name, start if key == "weights" else np.zeros_like(start))
        arrays[name + TABLES[key]] = _array(f"{key}[{name!r}]", value, start.shape)
    # No stage compares these, which the report then says.
    return arrays | {f"{key}[{name!r}]": np.array([]) for name in table if name not in case.weights}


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
