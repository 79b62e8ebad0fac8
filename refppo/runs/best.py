"""The checkpoints that scored best in an evaluation. They are never pruned."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from refppo.errors import InputError
from refppo.files import check_version, write_whole
from refppo.runs.settings import Settings

BEST, VERSION = "best-checkpoints.json", 1


class Record(BaseModel):
    steps: int
    mean_return: float
    evaluated_on: dict[str, Any]  # each test environment and step limit has its own best


def _conditions(settings: Settings) -> dict[str, Any]:
    env, env_kwargs = settings.test_environment()
    return {"env": env, "env_kwargs": env_kwargs, "max_steps": settings.eval_max_steps}


def best_for(records: list[Record], settings: Settings) -> Record | None:
    return next((record for record in records if record.evaluated_on == _conditions(settings)), None)


def with_score(records: list[Record], settings: Settings, steps: int, mean_return: float) -> list[Record]:
    """The records after one more evaluation. In a tie the earlier checkpoint stays."""
    holder = best_for(records, settings)
    if holder and holder.mean_return >= mean_return:
        return records
    others = [record for record in records if record is not holder]
    return [*others, Record(steps=steps, mean_return=mean_return, evaluated_on=_conditions(settings))]


def write_records(folder: Path, records: list[Record]) -> None:
    content = {"format_version": VERSION, "best": [record.model_dump() for record in records]}
    write_whole(folder / BEST, json.dumps(content).encode())


def read_records(folder: Path) -> list[Record]:
    try:
        content = json.loads((folder / BEST).read_bytes())
        check_version(folder / BEST, content["format_version"], VERSION)
        return [Record(**record) for record in content["best"]]
    except FileNotFoundError:
        return []
    except InputError:
        raise
    except (KeyError, RecursionError, TypeError, ValueError):
        raise InputError(
            f"{folder / BEST} is damaged; restore it, or copy your best checkpoint elsewhere and delete it"
        ) from None
