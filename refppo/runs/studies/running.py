"""Do the runs that a folder lacks, and keep each result as it comes."""

import json
import math
from collections.abc import Callable
from concurrent.futures import Executor, as_completed
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeAlias

from refppo.arena.time_limits import CUT_OFF
from refppo.errors import InputError
from refppo.files import check_version, write_whole
from refppo.runs.studies.plan import Study
from refppo.runs.studies.trial import Result, Trial, run_trial

VERSION = 1
SUMMARY, CURVES = "summary.json", "curves.png"
Outcome: TypeAlias = Result | BaseException


def recipe(trial: Trial) -> dict[str, Any]:
    """All that decides a result. The rest can be changed with no new run."""
    settings = trial.settings.model_dump(exclude={"max_seconds", "target_return", "window"})
    return {"learner": trial.learner, "keywords": trial.keywords, "settings": settings}


def file_name(trial: Trial) -> str:
    """A digest of the recipe. So no name of the user's reaches a path, and no stale result is reused."""
    return f"{sha256(json.dumps(recipe(trial), sort_keys=True).encode()).hexdigest()}.json"


def _stored(folder: Path, trial: Trial) -> Result | None:
    """The trial's result, if the folder has it. A cut-off that no episode reached made no difference."""
    if (folder / file_name(trial)).exists():
        return _read_result(folder / file_name(trial))
    with_cut_off = trial._replace(settings=trial.settings.model_copy(update={"eval_max_steps": CUT_OFF}))
    if not trial.settings.eval_max_steps and (result := _stored(folder, with_cut_off)) and not result.cut_off:
        return result
    return None


def check_folder(folder: Path) -> None:
    """A study writes its summary and its curves anew each time, so any that are there must be a study's."""
    for path in folder / SUMMARY, folder / CURVES:
        if path.exists() and not _is_summary(folder / SUMMARY):
            raise InputError(f"{path} is not a study's, and would be replaced; choose another --out")


def _is_summary(path: Path) -> bool:
    try:
        return bool(json.loads(path.read_bytes()).keys() == {"format_version", "environments"})
    except (AttributeError, FileNotFoundError, RecursionError, ValueError):
        return False


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_whole(path, json.dumps({"format_version": VERSION, **content}).encode())


def _read_result(path: Path) -> Result:
    try:
        content = json.loads(path.read_bytes())
        check_version(path, content["format_version"], VERSION)
        return Result(**content, file=path.name)
    except InputError:
        raise
    except (KeyError, RecursionError, TypeError, ValueError):
        raise InputError(f"{path} is damaged; delete it, and that run will be done again") from None


def run_missing(
    study: Study, folder: Path, executor: Executor, show_progress: Callable[[int, int], object]
) -> dict[str, Outcome]:
    """The outcome of each trial, by its file name. A failure is not kept, so it is tried again next time."""
    groups = [group for variants in study.values() for group in variants.values()]
    trials = {file_name(trial): trial for group in groups for trial in group}
    stored = {name: _stored(folder, trial) for name, trial in trials.items()}
    outcomes: dict[str, Outcome] = {
        name: result
        for name, result in stored.items()
        if result and result.seconds <= (trials[name].settings.max_seconds or math.inf)
    }
    folder.mkdir(parents=True, exist_ok=True)
    names = {executor.submit(run_trial, trials[name]): name for name in trials if name not in outcomes}
    try:
        show_progress(len(outcomes), len(trials))
        for future in as_completed(names):
            name = names[future]
            try:
                outcomes[name] = result = future.result()
            except (Exception, SystemExit) as error:
                outcomes[name] = error
            else:
                write_json(folder / name, recipe(trials[name]) | result.model_dump(exclude={"file"}))
            show_progress(len(outcomes), len(trials))
    finally:
        for future in names:  # after Ctrl-C, the waiting runs must not start
            future.cancel()
    return outcomes
