"""Train in a folder: start or resume, log each update, keep checkpoints, and stop."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from refppo.errors import InputError
from refppo.runs import folder as files
from refppo.runs.agent import Agent
from refppo.runs.board import Board
from refppo.runs.building import check_stored_name, make_trainer
from refppo.runs.checkpoint import Checkpoint
from refppo.runs.evaluation import evaluate, make_test_environment
from refppo.runs.folder import Row
from refppo.runs.opponents import add_snapshot, restore_pool, save_pool
from refppo.runs.settings import Settings, resumed_settings
from refppo.runs.state import restore, snapshot
from refppo.runs.stopping import Stopper


class Run:
    """Iterate over it to train; it yields each row of the log. Get one from `open_run`."""

    def __init__(self, folder: Path, settings: Settings, checkpoint: Checkpoint | None) -> None:
        self.folder, self.trainer = folder, make_trainer(settings)
        self.settings = settings.model_copy(update={"seed": self.trainer.config.seed})
        self.agent = Agent(self.trainer.policy, self.settings)
        make_test_environment(self.agent).close()  # so that a mistake in it shows now, not at the end
        self.board = Board(folder) if settings.tensorboard else None
        if checkpoint:
            restore_pool(self.trainer, self.settings, checkpoint)
        self.is_exact = restore(self.trainer, checkpoint) if checkpoint else True
        # Rows past the checkpoint are from steps that are about to be taken again.
        rows = files.read_log(folder) if checkpoint and (folder / files.LOG).exists() else []
        self.earlier_rows = [row for row in rows if row["steps"] <= self.trainer.steps]
        self.stopper = Stopper(self.settings)
        for row in self.earlier_rows:
            self.stopper.observe(row)
        self.saved_steps = self.trainer.steps
        self.unsaved: Checkpoint | None = None

    def __iter__(self) -> Iterator[Row]:
        first_steps = self.trainer.steps
        while (stopped_by := self.stopper.reason(self.trainer.steps)) is None:
            before = self.trainer.steps
            row = self._step()
            state = snapshot(self.trainer, self.settings)
            save_pool(self.trainer, state)
            # Nothing on disk changes until one step has shown that the environment and settings work.
            if before == first_steps:
                self._begin()
            self._log(row)
            self.unsaved = state
            if not self.saved_steps or _is_due(self.settings.checkpoint_every, before, self.trainer.steps):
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

    def _begin(self) -> None:
        if not self.saved_steps:
            for path in files.run_files(self.folder):
                path.unlink()
        files.write_log(self.folder, self.earlier_rows)
        files.write_config(self.folder, self.settings)

    def _log(self, row: Row) -> None:
        files.append_to_log(self.folder, row)
        if self.board:
            self.board.add(row)

    def save(self) -> None:
        """Write the state after the last whole step, if it is not on disk yet."""
        if self.unsaved is not None:
            files.save(self.folder, self.unsaved, self.settings.keep_checkpoints)
            self.saved_steps, self.unsaved = self.unsaved.values["steps"], None

    def close(self) -> None:
        self.trainer.close()
        if self.board:
            self.board.close()


def _is_due(interval: int | None, before: int, after: int) -> bool:
    return interval is not None and after // interval != before // interval


@contextmanager
def open_run(
    folder: Path, given: Mapping[str, Any], *, resume: bool = False, overwrite: bool = False
) -> Iterator[Run]:
    """A run with the given settings. However the block is left, the last whole step is saved."""
    if resume and overwrite:
        raise InputError("--resume goes on with a run and --overwrite replaces it; choose one")
    with files.claim(folder):
        if resume:
            checkpoint = files.latest_checkpoint(folder)
            settings = resumed_settings(Settings(**checkpoint.values["settings"]), given)
            for name, flag in {"env": "ENV", "eval_env": "--eval-env", "encoder": "--encoder"}.items():
                if name not in given and getattr(settings, name):
                    check_stored_name(getattr(settings, name), flag)
        else:
            checkpoint, settings = None, Settings(**given)
            if not overwrite:
                files.check_free(folder)
        with closing(Run(folder, settings, checkpoint)) as run:
            try:
                yield run
            except BaseException as error:
                with suppress(OSError):  # on a full disk, the note names the last checkpoint that fitted
                    run.save()
                steps = run.saved_steps
                error.add_note(f"(step {steps} is saved in {folder})" if steps else "(nothing was saved)")
                raise
            run.save()
