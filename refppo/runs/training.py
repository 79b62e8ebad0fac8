"""Train in a folder: start or resume, log each update, keep checkpoints, and stop."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from refppo.core.environments import closed_on_error
from refppo.core.seeding import seeded_globals
from refppo.errors import InputError
from refppo.runs import best, trust
from refppo.runs import folder as files
from refppo.runs.agent import Agent
from refppo.runs.board import Board
from refppo.runs.building import make_trainer
from refppo.runs.checkpoint import Checkpoint
from refppo.runs.config_files import settings_in
from refppo.runs.evaluation import Evaluation, evaluate, make_test_environment
from refppo.runs.interrupts import signals_delayed, stop_on_signals
from refppo.runs.log import LOG, Row, append_to_log, read_log, write_log
from refppo.runs.opponents import add_snapshot, restore_pool, save_pool
from refppo.runs.settings import Settings, resumed_settings
from refppo.runs.starting import new_settings, start_from
from refppo.runs.state import is_resumable, restore, snapshot
from refppo.runs.stopping import Stopper


class Run:
    """Iterate over it to train; it yields each row of the log. Get one from `open_run`."""

    def __init__(self, folder: Path, settings: Settings, checkpoint: Checkpoint | None) -> None:
        self.shown_folder, self.folder = folder, folder.absolute()  # an environment may change directory
        self.trainer = make_trainer(settings, is_resumed=bool(checkpoint))
        with closed_on_error(self.trainer):
            self._prepare(settings, checkpoint)

    def _prepare(self, settings: Settings, checkpoint: Checkpoint | None) -> None:
        self.settings = settings.model_copy(update={"seed": self.trainer.config.seed})
        self.agent = Agent(self.trainer.policy, self.settings)
        with seeded_globals(self.settings.seed):
            make_test_environment(self.agent).close()  # so that a mistake in it shows now, not at the end
        self.board = Board(self.folder) if settings.tensorboard else None
        if checkpoint:
            restore_pool(self.trainer, self.settings, checkpoint)
        elif settings.init:
            start_from(self.trainer, settings.init)
        self.why_inexact = restore(self.trainer, checkpoint) if checkpoint else None
        self.is_exact = self.why_inexact is None
        # Rows past the checkpoint are from steps that are about to be taken again.
        rows = read_log(self.folder) if checkpoint and (self.folder / LOG).exists() else []
        self.earlier_rows = [row for row in rows if row["steps"] <= self.trainer.steps]
        self.stopper = Stopper(self.settings)
        for row in self.earlier_rows:
            self.stopper.observe(row)
        self.records = _earlier_records(self.folder, checkpoint, self.earlier_rows) if checkpoint else []
        self.first_steps = self.saved_steps = self.trainer.steps
        self.unsaved: Checkpoint | None = None

    def __iter__(self) -> Iterator[Row]:
        while (stopped_by := self.stopper.reason(self.trainer.steps)) is None:
            before = self.trainer.steps
            row = self._step()
            state = snapshot(self.trainer, self.settings)
            save_pool(self.trainer, state)
            # Nothing on disk changes until one step has shown that the environment and settings work.
            if self.saved_steps:
                self._log(row, before)
                self.unsaved = state
            else:
                self._start(row, state)
            if self.board:
                self.board.add(row)
            if "evaluation" in row:
                self._score(row["evaluation"]["mean_return"])
            if _is_due(self.settings.checkpoint_every, before, self.trainer.steps):
                self.save()
            self.stopper.observe(row)
            yield row
        self.stopped_by = stopped_by

    def _step(self) -> Row:
        before, report = self.trainer.steps, self.trainer.step()
        row = report._asdict() | {"episodes": [episode._asdict() for episode in report.episodes]}
        if _is_due(self.settings.snapshot_every, before, report.steps):
            add_snapshot(self.trainer, self.settings)
        if _is_due(self.settings.eval_every, before, report.steps):
            row["evaluation"] = evaluate(self.agent)._asdict()
        return row

    def _start(self, row: Row, state: Checkpoint) -> None:
        with signals_delayed():
            files.stage_run(self.folder, self.settings, row, state)
            self.saved_steps = self.trainer.steps
            files.unstage(self.folder)

    def _log(self, row: Row, before: int) -> None:
        if before == self.first_steps:  # of a resumed run
            self._prune()  # records a best score from the log's last row, before more rows follow
            files.write_config(self.folder, self.settings)
            write_log(self.folder, self.earlier_rows)
        append_to_log(self.folder, row)

    def evaluate(self) -> Evaluation:
        """Evaluate the agent as it stands. If it is the best so far, its checkpoint is kept for good."""
        self.save()
        result = evaluate(self.agent)
        if self.saved_steps:  # before that, any checkpoints in the folder are an older run's
            self._score(result.mean_return)
        return result

    def _score(self, mean_return: float) -> None:
        records = best.with_score(self.records, self.settings, self.trainer.steps, mean_return)
        if records != self.records:
            with signals_delayed():
                self.save()  # first, so that the best so far is spared until the better one is on disk
                self.records = records
                self._prune()

    def save(self) -> None:
        """Write the state after the last whole step, if it is not on disk yet."""
        if self.unsaved is not None:
            with signals_delayed():
                files.save(self.folder, self.unsaved)
                self.saved_steps, self.unsaved = self.unsaved.values["steps"], None
                self._prune()

    def _prune(self) -> None:
        if self.records:
            best.write_records(self.folder, self.records)
        files.prune(self.folder, self.settings.keep_checkpoints, [record.steps for record in self.records])

    def what_is_saved(self) -> str:
        if not self.saved_steps:
            return "nothing was saved"
        name = files.checkpoint_path(self.folder, self.saved_steps).name
        if any(path.name == name for path in files.checkpoints(self.folder)):
            return f"step {self.saved_steps} is saved in {self.shown_folder}"
        return f"the last checkpoint, of step {self.saved_steps}, is no longer in {self.shown_folder}"

    def close(self) -> None:
        self.trainer.close()
        if self.board:
            self.board.close()


def _is_due(interval: int | None, before: int, after: int) -> bool:
    return interval is not None and after // interval != before // interval


def _earlier_records(folder: Path, checkpoint: Checkpoint, rows: list[Row]) -> list[best.Record]:
    """The stored records whose checkpoints remain. After a crash, the last row's may be only in the log."""
    filed, settings = best.read_records(folder), Settings(**checkpoint.values["settings"])
    records = [record for record in filed if files.checkpoint_path(folder, record.steps).exists()]
    for row in rows[-1:] if filed else rows:
        if row.get("evaluation") and files.checkpoint_path(folder, row["steps"]).exists():
            records = best.with_score(records, settings, row["steps"], row["evaluation"]["mean_return"])
    return records


def _resumed(folder: Path, checkpoint: Checkpoint, given: Mapping[str, Any]) -> Settings:
    """An edit to config.json counts as the same flag would. The code that they name must be the user's."""
    if not is_resumable(checkpoint):
        raise InputError(
            f"{folder} holds only an agent; start a new run from it with --init and another --out"
        )
    settings, path = Settings(**checkpoint.values["settings"]), folder / files.CONFIG
    if path.exists():
        edited = settings_in(path.read_bytes(), path)
        try:
            settings = resumed_settings(settings, edited)
        except InputError as error:
            raise InputError(f"{path} has been edited: {error}") from None
    # Arguments that the user gives now are not the run's, and so need no trust.
    stored = resumed_settings(settings, {name: given[name] for name in given.keys() - {"eval_env_kwargs"}})
    trust.check_run(stored, folder, given)
    return resumed_settings(settings, given)


@contextmanager
def open_run(
    folder: Path, given: Mapping[str, Any], *, resume: bool = False, overwrite: bool = False
) -> Iterator[Run]:
    """A run with the given settings. However the block is left, the last whole step is saved."""
    if resume and overwrite:
        raise InputError("--resume continues a run and --overwrite replaces it; choose one")
    with stop_on_signals(), files.claim(folder):
        if resume:
            checkpoint = files.latest_checkpoint(folder)
            settings = _resumed(folder, checkpoint, given)
        else:
            checkpoint, settings = None, new_settings(given)
            if not overwrite:
                files.check_free(folder)
        run = Run(folder, settings, checkpoint)
        for _, code in trust.named_by(settings):
            trust.remember(code)
        try:
            with closing(run), _saving(run):
                yield run
        except BaseException as error:
            error.add_note(f"({run.what_is_saved()})")
            raise


@contextmanager
def _saving(run: Run) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with suppress(OSError):  # on a full disk, the note names the last checkpoint that fitted
            run.save()
        raise
    run.save()
