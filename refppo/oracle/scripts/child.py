"""The process that runs a script: `python -m refppo.oracle.scripts.child ROOT SCRIPT [ARGUMENT ...]`."""

import gc
import os
import signal
import sys
import threading
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from refppo.oracle.report import Report
from refppo.oracle.scripts import REPORT, scratch
from refppo.oracle.scripts.judging.verdict import judge
from refppo.oracle.scripts.watching.running import run_script


def examine(path: Path, args: list[str]) -> Report:
    """Run the script in this process, and judge it."""
    run = run_script(path, args)
    return judge(run.record, run.failure() if run.error else None) + Report(notes=run.notes)


def main(root: Path, path: Path, args: list[str]) -> None:
    with ExitStack() as patches:
        if find_spec("wandb"):  # an argument would overrule the variable that turns it off
            wandb = import_module("wandb")
            init = wandb.init
            patches.enter_context(
                patch.object(
                    wandb, "init", lambda *args, **options: init(*args, **options | {"mode": "disabled"})
                )
            )
        scratch.take_over(root, patches, torch)
        report = examine(path, args)
    (root / REPORT).write_bytes(report.to_json().encode())


def end_with(parent: Any) -> None:
    """The parent never writes to this pipe, so it ends when the parent does, even if that is killed."""
    parent.read()
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=end_with, args=[os.fdopen(os.dup(0), "rb")], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    gc.freeze()  # or each collection would go through all of torch
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
    os._exit(0)  # whatever threads the script has left
