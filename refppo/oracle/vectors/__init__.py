"""Conformance vectors: the oracle's cases as plain JSON, for any language, and the grading of answers."""

import json
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Case
from refppo.oracle.report import Report
from refppo.oracle.vectors.pieces import MASKED, PIECES, Piece
from refppo.oracle.vectors.updates import UPDATES, Update

VERSION = 2  # answers are graded against cases that are generated again, so raise it whenever a case changes
SCHEMA = Path(__file__).with_name("schema.json")
SUITES: dict[str, Piece | Update] = {**PIECES, **UPDATES}
LONGEST_KEY = 40


def vectors(name: str) -> Case:
    """One suite: for each case its inputs, the expected outputs, and faults that it exposes."""
    suite = SUITES[name]
    cases = [{"id": number} | entry for number, entry in enumerate(suite.entries())]
    return {"version": VERSION, "suite": name, "axes": suite.axes, "cases": cases}


def write_vectors(folder: str | PathLike[str]) -> list[Path]:
    """Write SUITE.json for each suite, and schema.json, which describes them and a file of answers."""
    contents = {Path(folder, f"{suite}.json"): json.dumps(vectors(suite)).encode() for suite in SUITES}
    contents[Path(folder, SCHEMA.name)] = SCHEMA.read_bytes()
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists and would be replaced; delete it, or choose another folder")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        path.write_bytes(content)
    return list(contents)


def grade(contents: Case, accept: Sequence[str] = ()) -> Report:
    """Diagnose {"version": 2, "suite": NAME, "answers": [{"id": 0, OUTPUT: ...}, ...]}, one for each case."""
    name, version, answers = contents.get("suite"), contents.get("version"), contents["answers"]
    if version not in (1, VERSION):
        raise InputError(f"the answers must say version {VERSION}: write the vectors again, and copy theirs")
    if not isinstance(name, str) or name not in SUITES:
        raise InputError(f"unknown suite {name!r}: copy it from the file of vectors")
    suite = SUITES[name]
    if version == 1 and name in PIECES:  # its suites had the masked cases, and no extreme ones
        masked = PIECES.get(name + MASKED, PIECES[name])
        suite = replace(masked, formula=replace(masked.formula, extreme=lambda draw: ()))
    listed = answers if isinstance(answers, list) else []
    by_id = {repr(answer.get("id")): answer for answer in listed if isinstance(answer, dict)}
    ids = [*map(repr, range(len(suite.cases)))]
    if len(listed) != len(ids) or by_id.keys() != set(ids):
        raise InputError(
            f"answers must be a list with one object for each id, a number from 0 to {len(ids) - 1}"
        )
    outputs = [{key: value for key, value in by_id[each].items() if key != "id"} for each in ids]
    for number, answer in enumerate(outputs):
        if unknown := [key for key in answer if key not in suite.keys]:
            known = ", ".join(suite.keys)
            raise InputError(
                f"answer {number} has the unknown key {unknown[0][:LONGEST_KEY]!r}: {name} takes {known}"
            )
    return (Report(checked=[name]) + suite.grade(outputs, accept)).accepting(accept)
