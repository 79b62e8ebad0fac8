"""The files of a run: config.json, log.jsonl, and the last few checkpoints and the best."""

import json
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from refppo.errors import InputError
from refppo.files import CHECKPOINT_NAME, DRAFT, naming, sync_file, sync_folder, write_whole
from refppo.runs import config_files
from refppo.runs.best import BEST
from refppo.runs.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from refppo.runs.log import LOG, Row, write_log
from refppo.runs.settings import Settings

CONFIG, LOCK = "config.json", ".lock"
# A new run is first written to this subfolder. Once its checkpoint is there, it counts as the folder's run.
STAGE = ".refppo-new-run"


def default_folder(env: str, existing: bool) -> Path:
    """runs/ENV, then runs/ENV-2 and so on: the newest that exists, or else the one after it."""
    name = re.sub(r"[^\w-]+", "-", env)
    matches = [re.fullmatch(rf"{name}(?:-(\d+))?", path.name) for path in Path("runs").glob("*")]
    newest = max((int(match[1] or 1) for match in matches if match), default=0)
    number = newest if existing else newest + 1
    return Path("runs", f"{name}-{number}" if number > 1 else name)


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Keep other processes out of the folder, and tidy up after a crash. If unused, leave no trace."""
    whole_path = folder.absolute()  # an environment may change directory
    made = [path for path in (whole_path, *whole_path.parents) if not path.exists()]
    had_lock = (folder / LOCK).exists()
    for path in folder / LOCK, folder / STAGE:
        if path.is_symlink():  # what it points to would be emptied
            raise InputError(f"{path} is a link, which refppo never makes; delete it")
    with naming(folder):
        try:
            # This makes the folder too. The system drops the lock when its process ends, even in a crash.
            lock = FileLock(whole_path / LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"another process is training in {folder}; stop it, or choose another --out"
            ) from None
    try:
        with lock:
            for path in made:
                sync_folder(path.parent)
            unstage(folder)
            for path in folder.glob(f"*{DRAFT}"):
                path.unlink()
            yield
    finally:
        if not (had_lock or run_files(whole_path)):
            (whole_path / LOCK).unlink(missing_ok=True)
            with suppress(OSError):
                for path in made:
                    path.rmdir()


def checkpoint_path(folder: Path, steps: int) -> Path:
    return folder / f"checkpoint-{steps:012}.safetensors"


def _checkpoints_in(folder: Path) -> list[Path]:
    try:
        # Not a glob, which finds nothing in a folder that it may not read.
        return sorted(path for path in folder.iterdir() if CHECKPOINT_NAME.fullmatch(path.name))
    except FileNotFoundError:
        return []


def checkpoints(folder: Path) -> list[Path]:
    """Oldest first."""
    settled = _checkpoints_in(folder)
    return _checkpoints_in(folder / STAGE) or settled


def _events(folder: Path) -> list[Path]:
    return list(folder.glob("events.out.tfevents.*"))


def run_files(folder: Path) -> list[Path]:
    others = [folder / CONFIG, folder / LOG, folder / BEST, *_events(folder)]
    return checkpoints(folder) + [path for path in others if path.exists()]


def check_free(folder: Path) -> None:
    if checkpoints(folder):
        raise InputError(
            f"{folder} already holds a run; add --resume or --overwrite, or choose another --out"
        )
    if found := run_files(folder):
        raise InputError(f"{found[0]} exists; add --overwrite to replace it, or choose another --out")


def latest_checkpoint(path: Path) -> Checkpoint:
    """Of the run in a folder, even while it trains. A checkpoint's own path will do too."""
    if path.is_file():
        return read_checkpoint(path, "give a run's folder, or a checkpoint in it")
    # A checkpoint that leaves STAGE between two listings is in neither, so one look is not enough.
    while found := checkpoints(path) or checkpoints(path):
        remedy = "restore it, or delete it to use the one before it" if len(found) > 1 else "restore it"
        try:
            return read_checkpoint(found[-1], remedy)
        except FileNotFoundError:
            if found[-1].is_symlink():  # otherwise the trainer has just put a newer one in its place
                raise
    raise InputError(f"there is no checkpoint in {path}; give the folder of a run that has trained")


def stage_run(folder: Path, settings: Settings, row: Row, checkpoint: Checkpoint) -> None:
    """Write a run of one update, whole or not at all. Any older run stays until `unstage`."""
    stage = folder / STAGE
    stage.mkdir()
    try:
        write_config(stage, settings)
        write_log(stage, [row])
        save(stage, checkpoint)
    except BaseException:
        shutil.rmtree(stage)
        raise


def unstage(folder: Path) -> None:
    """Move a staged run into place, or drop half of one. If this is cut short, it can be done again."""
    stage = folder / STAGE
    if staged := _checkpoints_in(stage):
        sync_folder(folder)
        for name in CONFIG, LOG:
            with suppress(FileNotFoundError):
                (stage / name).replace(folder / name)
        for path in [*_checkpoints_in(folder), *_events(folder), folder / BEST]:
            path.unlink(missing_ok=True)
        sync_folder(folder)  # so that no power cut leaves old checkpoints beside the new one
        staged[0].replace(folder / staged[0].name)
        sync_folder(folder)
    with suppress(FileNotFoundError):
        shutil.rmtree(stage)


def save(folder: Path, checkpoint: Checkpoint) -> None:
    with naming(folder / LOG):
        sync_file(folder / LOG)  # the log must never be behind a checkpoint
    write_checkpoint(checkpoint_path(folder, checkpoint.values["steps"]), checkpoint)


def prune(folder: Path, keep: int, spared_steps: Collection[int]) -> None:
    spared = [checkpoint_path(folder, steps) for steps in spared_steps]
    for path in checkpoints(folder)[:-keep]:
        if path not in spared:
            path.unlink()


def write_config(folder: Path, settings: Settings) -> None:
    content = {"format_version": config_files.VERSION, **settings.model_dump()}
    write_whole(folder / CONFIG, f"{json.dumps(content, indent=2)}\n".encode())
