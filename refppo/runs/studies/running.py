"""Do the runs that a folder lacks, and keep each result as it comes."""

import json
import math
import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, as_completed
from functools import cache, partial
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeAlias

from refppo import __version__
from refppo.arena.whole_games import CUT_OFF
from refppo.errors import InputError
from refppo.files import check_version, write_whole
from refppo.runs.sources import digest, loaded_code
from refppo.runs.studies.executors import Submit
from refppo.runs.studies.plan import Study
from refppo.runs.studies.trial import Failure, Result, Trial, as_failure, attempt, check_same

VERSION = 2
SUMMARY, CURVES = "summary.json", "curves.png"
# Stored results without these settings were made with their defaults. Any new setting belongs here.
STATED_IF_CHANGED = (
    "activation decay_clip_range init orthogonal_init pessimistic_value_clip scale_actions "
    "standardize_by_minibatch"
)
Outcome: TypeAlias = Result | Failure
Digest: TypeAlias = Callable[[str], str | None]


def recipe(trial: Trial) -> dict[str, Any]:
    """The settings that affect a result. The others can change without a new run."""
    changed = trial.settings.model_dump(exclude_defaults=True)
    unstated = {name for name in STATED_IF_CHANGED.split() if name not in changed}
    settings = trial.settings.model_dump(exclude={"max_seconds", "target_return", "window", *unstated})
    return {"learner": trial.learner, "keywords": trial.keywords, "settings": settings}


def key(trial: Trial) -> str:
    """A digest of the recipe, so that no name of the user's reaches a path."""
    return _hashed(recipe(trial))


def _hashed(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def library_versions() -> dict[str, str]:
    """After an upgrade, a stored baseline would differ from a new variant in more than its settings."""
    return {"refppo": __version__} | {name: version(name) for name in ("gymnasium", "numpy", "torch")}


def _stored(
    files: dict[str, list[Path]], trial: Trial, ours: Digest, versions: dict[str, str]
) -> Result | None:
    """A result of this recipe, and of the files and libraries as they are now, if the folder has one."""
    # A cut-off that no episode reached made no difference.
    limit = trial.settings.eval_max_steps or CUT_OFF
    limited = trial._replace(settings=trial.settings.model_copy(update={"eval_max_steps": limit}))
    results = [*map(_read_result, files[key(trial)])]
    results += [result for result in map(_read_result, files[key(limited)]) if not result.cut_off]
    for result in results:
        # Version 1 has no sources, and so is valid only for a trial that has none.
        is_known = result.sources is not None or not (trial.packages() or trial.files())
        is_current = all(ours(name) == found for name, found in (result.sources or {}).items())
        is_in_time = result.seconds <= (trial.settings.max_seconds or math.inf)
        if is_known and is_current and is_in_time and result.versions in (None, versions):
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
    study: Study, folder: Path, submit: Submit, show_progress: Callable[[int, int], object]
) -> dict[str, Outcome]:
    """The outcome of each trial, by its key. A failure is not kept, so it is tried again next time."""
    trials = {
        key(trial): trial for variants in study.values() for group in variants.values() for trial in group
    }
    files, ours = defaultdict(list), cache(digest)  # so that all results are of one version of each file
    versions = library_versions()
    for path in sorted(folder.glob("*.json")):
        files[path.stem.partition("-")[0]].append(path)
    outcomes: dict[str, Outcome] = {
        name: result for name, trial in trials.items() if (result := _stored(files, trial, ours, versions))
    }
    named = {package for trial in trials.values() for package in trial.packages()}
    expected = {
        name: ours(name) for name in [*loaded_code({*named, "refppo"}), "gymnasium:gymnasium/__init__.py"]
    }
    folder.mkdir(parents=True, exist_ok=True)
    names = {
        submit(partial(attempt, trials[name], expected)): name for name in trials if name not in outcomes
    }
    show_progress(len(outcomes), len(trials))
    for future in as_completed(names):
        name = names[future]
        outcomes[name] = outcome = _outcome(future)
        check_same(outcome.sources or {}, ours)
        if isinstance(outcome, Result):
            # A result of other code keeps its file, and is reused if the edit or the upgrade is undone.
            outcome.versions = versions
            outcome.file = f"{name}-{_hashed([outcome.sources, versions])}.json"
            write_json(folder / outcome.file, recipe(trials[name]) | outcome.model_dump(exclude={"file"}))
        elif outcome.missing in sys.modules:
            raise InputError(
                f"a worker cannot import {outcome.missing}; give it that module, and run the study again"
            )
        show_progress(len(outcomes), len(trials))
    return outcomes


def _outcome(future: Future[Outcome]) -> Outcome:
    try:
        return future.result()
    except (CancelledError, InputError):  # no fault of the variant's
        raise
    except Exception as error:  # such as the crash of its process
        return as_failure(error)
