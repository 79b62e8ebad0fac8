"""The test that last killed each mutant, so that the next run can try it first.

This changes only the order of the tests. Every mutant is still run, and an entry that is out of date does
no harm.
"""

import hashlib
from collections import defaultdict
from typing import Literal

from pydantic import BaseModel, ValidationError

from mutation.judge import KILLED, Result
from mutation.project import KILLERS, GateError


class Killers(BaseModel):
    format_version: Literal[1] = 1
    edits: dict[str, str]  # by test, the ids of the edits that it killed, with spaces between


def edit_id(file: str, diff: str) -> str:
    """It has no line number, so it outlasts changes elsewhere in the file."""
    return hashlib.sha256(f"{file}\n{diff}".encode()).hexdigest()[:8]


def read_killers() -> dict[str, list[str]]:
    """Tests, by the id of the edit. The same edit on two lines of a file may have two."""
    if not KILLERS.exists():
        return {}
    try:
        stored = Killers.model_validate_json(KILLERS.read_bytes())
    except ValidationError as error:
        raise GateError(f"{KILLERS} is damaged, or is not of format 1; restore it or delete it") from error
    killers = defaultdict(list)
    for test, edits in stored.edits.items():
        for edit in edits.split():
            killers[edit].append(test)
    return killers


def remember(results: list[Result]) -> int:
    """Store a whole run's killers, and count the edits."""
    edits = defaultdict(set)
    for result in results:
        if result.fate == KILLED:
            edits[result.test].add(edit_id(result.file, result.diff))
    stored = Killers(edits={test: " ".join(sorted(edits[test])) for test in sorted(edits)})
    KILLERS.parent.mkdir(exist_ok=True)
    KILLERS.write_text(stored.model_dump_json(indent=0) + "\n", encoding="utf-8")
    return len(set().union(*edits.values()))
