"""The process that runs a script. Its command-line arguments are `HOME SCRIPT [ARGUMENT ...]`.

If HOME has a request for a patch, it searches for one.
"""

import gc
import json
import os
import signal
import sys
import threading
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

from refppo.oracle.report import Report
from refppo.oracle.scripts import REPORT, REQUEST
from refppo.oracle.scripts.judging.verdict import judge
from refppo.oracle.scripts.mending.mender import Mender
from refppo.oracle.scripts.watching.running import run_script
from refppo.oracle.scripts.watching.scratch import guard


def _disabled(init: Any, *args: Any, **options: Any) -> Any:
    return init(*args, **options | {"mode": "disabled"})


def examine(path: Path, args: list[str], home: Path) -> Report:
    """Run the script in this process, and judge it. Its files go to `home`."""
    with ExitStack() as patches:
        if find_spec("wandb"):  # an argument would overrule the variable that turns it off
            wandb = import_module("wandb")
            patches.enter_context(patch.object(wandb, "init", partial(_disabled, wandb.init)))
        run = run_script(path, args, home)
    return judge(run.record, run.failure()) + Report(notes=run.notes)


def end_with(parent: Any) -> None:
    """The parent never writes to this pipe, so it ends when the parent does, even if that is killed."""
    parent.read()
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    home, path = map(Path, sys.argv[1:3])
    threading.Thread(target=end_with, args=[os.fdopen(os.dup(0))], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a script that asks for input must not wait for ever
    sys.addaudithook(partial(guard, home))
    gc.freeze()  # or each collection would go through all of torch
    run = partial(examine, path, sys.argv[3:], home)
    request = home / REQUEST
    report = Mender(run, **json.loads(request.read_bytes())).search() if request.exists() else run()
    (home / REPORT).write_bytes(report.to_json().encode())
    os._exit(0)  # whatever threads the script has left
