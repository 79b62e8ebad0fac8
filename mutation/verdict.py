"""What a run of the gate found, as it is stored in JSON, and how shards merge into one verdict."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from mutation.judge import KILLED, Result
from mutation.project import GateError


class Verdict(BaseModel):
    format_version: Literal[1] = 1
    fingerprint: str
    only: list[str]
    since: str | None = None
    shard: tuple[int, int]  # this one, of how many
    made: int  # mutants, in all shards
    controls: int
    seconds: float
    problems: list[str]
    results: list[Result]

    def not_killed(self) -> list[Result]:
        return [result for result in self.results if result.fate != KILLED]

    def is_green(self) -> bool:
        return not self.problems and not self.not_killed()

    def is_whole(self) -> bool:
        return not self.only and self.since is None and len(self.results) == self.made


def read_verdict(path: Path) -> Verdict:
    try:
        return Verdict.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise GateError(
            f"{path} is damaged, or is not a result of format 1; delete it and run again"
        ) from error


def merge(folder: Path, fingerprint: str) -> Verdict:
    shards = {path: read_verdict(path) for path in sorted(folder.glob("shard-*.json"))}
    if not shards:
        raise GateError(f"{folder} holds no shard-*.json to merge")
    first = next(iter(shards.values()))
    count = first.shard[1]
    for path, shard in shards.items():
        if shard.fingerprint != fingerprint or shard.only or shard.since or shard.shard[1] != count:
            raise GateError(f"{path} is from other code, other tests or another split; delete it or rerun it")
    for number in range(1, count + 1):
        if all(shard.shard[0] != number for shard in shards.values()):
            raise GateError(f"shard {number}/{count} is missing from {folder}")
    results = [result for shard in shards.values() for result in shard.results]
    if not len(results) == len({result.name for result in results}) == first.made:
        raise GateError(f"the shards hold {len(results)} results, not one for each of {first.made} mutants")
    return Verdict(
        fingerprint=fingerprint,
        only=[],
        shard=(1, 1),
        made=first.made,
        controls=sum(shard.controls for shard in shards.values()),
        seconds=sum(shard.seconds for shard in shards.values()),
        problems=sorted({problem for shard in shards.values() for problem in shard.problems}),
        results=sorted(results, key=lambda result: (result.file, result.line)),
    )
