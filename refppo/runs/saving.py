"""Save the agent of a trainer whose loop is the caller's own."""

import inspect
import os
from pathlib import Path
from typing import Any

from refppo.core.config import Config
from refppo.core.trainer import Trainer
from refppo.errors import InputError
from refppo.runs import folder as files
from refppo.runs import trust
from refppo.runs.checkpoint import write_checkpoint
from refppo.runs.replay import ReplayableTrainer
from refppo.runs.settings import Settings
from refppo.runs.state import is_resumable, save_agent


def save(trainer: Trainer, folder: str | os.PathLike[str]) -> None:
    """Write what `refppo.load` opens. It replaces an earlier save in the folder, but never a run."""
    if not isinstance(trainer, Trainer):
        raise InputError(f"cannot save a {type(trainer).__name__}; call refppo.save(trainer, folder)")
    settings = _settings(trainer)
    folder = Path(folder)
    with files.claim(folder):
        earlier = files.checkpoints(folder)
        if any(is_resumable(files.latest_checkpoint(each)) for each in earlier):
            raise InputError(f"{folder} holds a run, which saving would replace; choose another folder")
        path = files.checkpoint_path(folder, trainer.steps)
        write_checkpoint(path, save_agent(trainer, settings))
        for each in set(earlier) - {path}:
            each.unlink()
    for _, code in trust.named_by(settings):
        trust.remember(code)


def _settings(trainer: Trainer) -> Settings:
    """Only a run's own trainer was built from the names in its config. Another may have borrowed that."""
    if isinstance(trainer, ReplayableTrainer):
        return Settings(**dict(trainer.config))
    numbers = trainer.config.model_dump(include=set(Config.model_fields))
    encoder = _name(trainer.encoder_source) if trainer.policy.encoder is not None else None
    return Settings(env=_name(trainer.env_source), encoder=encoder, **numbers)


def _name(source: Any) -> str:
    """One by which another program can find an environment or an encoder."""
    if isinstance(source, str):
        return source
    if not (inspect.isfunction(source) or inspect.isclass(source)) or source.__module__ == "__main__":
        return trust.UNNAMED
    is_found = getattr(inspect.getmodule(source), source.__name__, None) is source
    return f"{source.__module__}:{source.__name__}" if is_found else trust.UNNAMED
