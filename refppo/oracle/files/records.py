"""Reads JSON: an object of arrays, records with one for each step, JSON lines, and the forms of pandas."""

import json
import re
from collections import Counter
from typing import Any

from refppo.oracle.errors import InputError
from refppo.oracle.files.columns import SCALARS, column_name
from refppo.oracle.formula import Case

DEEPEST = 8  # objects within objects
BETWEEN_LINES = re.compile(r"\}(?=\s*\n\s*\{)")  # no single document has this


def read_json(text: str) -> Case:
    if not text.strip():
        raise InputError("it is empty")
    first, *others = json.loads(f"[{BETWEEN_LINES.sub('},', text)}]", object_pairs_hook=_once_each)
    if isinstance(first, dict) and ("answers" in first or is_vectors(first)):
        if others:
            raise InputError("more JSON follows the first suite: give each suite a file of its own")
        return first
    return _leaves([first, *others] if others else first, [])


def is_vectors(contents: Case) -> bool:
    """Whether `refppo vectors` wrote this: a suite's cases, or their schema."""
    cases = contents.get("cases")
    has_cases = isinstance(cases, list) and any(
        isinstance(case, dict) and "exposes" in case for case in cases
    )
    return has_cases or "$defs" in contents


def _once_each(pairs: list[tuple[str, Any]]) -> Case:
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise InputError(f"{name!r} is given twice")
    return dict(pairs)


def _leaves(value: Any, keys: list[str]) -> Case:
    """What is no object, by the keys that lead to it. A list of records, one for each step, gives columns.

    >>> _leaves({"config": {"gamma": 0.5}, "rows": [{"r": 1}, {"r": 2}]}, [])
    {'config/gamma': 0.5, 'rows/r': [1, 2]}
    """
    if len(keys) > DEEPEST:
        raise InputError(f"its objects are nested more than {DEEPEST} deep")
    if isinstance(value, dict) and value.keys() >= {"columns", "data"}:  # pandas' orient="split"
        value = [dict(zip(value["columns"], row, strict=True)) for row in value["data"]]
    if isinstance(value, dict) and all(map(str.isdecimal, value)):  # pandas' rows, by their index
        value = [value[row] for row in sorted(value, key=int)]
    if value and isinstance(value, list) and all(isinstance(row, dict) for row in value):
        value = _columns(value)
    if not isinstance(value, dict):
        return {"/".join(keys): value}
    return {name: leaf for key in value for name, leaf in _leaves(value[key], [*keys, key]).items()}


def _columns(records: list[Case]) -> Case:
    """A record with none of the commonest record's keys is no step: it holds settings, or a last value."""
    ((usual, _),) = Counter(frozenset(record) for record in records).most_common(1)
    per_step = {name for name in usual if column_name(name) not in (None, *SCALARS)}
    steps = [record for record in records if record.keys() & per_step]
    latest = {key: value for record in records for key, value in record.items()}
    names = dict.fromkeys(name for record in steps for name in record)
    return latest | {
        name: [record.get(name) for record in steps] if column_name(name) else None for name in names
    }
