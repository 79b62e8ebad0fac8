"""Checks an unmodified PPO script, by running it in a process of its own. See docs/oracle-scripts.md.

In that process, `watching` runs the script and writes a `Record`, `judging` turns the record into a report,
and `mending` searches for a patch. The verdict depends on no variable's name and on no particular library.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from time import time
from typing import IO, Any

from refppo.oracle.catalogue import found
from refppo.oracle.errors import InputError
from refppo.oracle.formulas.advantages import other_discount
from refppo.oracle.formulas.losses import clip_range_ignored
from refppo.oracle.options import check_seconds
from refppo.oracle.patches.diffs import not_found
from refppo.oracle.report import Counterexample, Difference, Report
from refppo.oracle.scripts import faults as faults
from refppo.oracle.wishes import Wishes

REPORT, REQUEST = "refppo-report.json", "refppo-request.json"
TIMEOUT, PATCH_TIMEOUT = 120, 60  # seconds
SETTINGS: dict[str, Any] = {
    "gamma": other_discount,
    "gae_lambda": other_discount,
    "clip_range": clip_range_ignored,
}
GUESSED = ("wrong-trace-decay", "next-value-not-discounted")
VARIABLES = {
    # Experiment trackers.
    "WANDB_MODE": "disabled",
    "SWANLAB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "COMET_START_ONLINE": "0",
    "CLEARML_OFFLINE_MODE": "1",
    "MLFLOW_TRACKING_URI": "mlruns",
    # No GPU, no window, and no compiled code, into which the watcher could not see.
    "CUDA_VISIBLE_DEVICES": "",
    "MPLBACKEND": "Agg",
    "SDL_VIDEODRIVER": "dummy",
    "TORCHDYNAMO_DISABLE": "1",
    "PYTORCH_JIT": "0",
    "OMP_NUM_THREADS": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
}
LAST_LINES = 5  # of its output, that are shown for a script that failed
CHILD = ["-P", "-u", "-c", "from refppo.oracle.scripts.child import main; main()"]


def check_script(
    path: str | os.PathLike[str],
    args: Sequence[Any] = (),
    *,
    accept: Sequence[str] = (),
    expect: Sequence[str] | None = None,
    timeout: float = TIMEOUT,
    patch: bool = True,
    patch_timeout: float = PATCH_TIMEOUT,
    **settings: float,
) -> Report:
    """Run a PPO script on scripted episodes until it has made its first updates, and judge those.

    This executes the script, and is no sandbox.

    args: the script's own command-line arguments.
    accept: faults that are kept knowingly, and so count as conventions.
    expect: the names of conventions. The report is then ok only if the code follows exactly these.
    timeout: seconds after which the script is stopped, and the verdict is "inconclusive".
    patch: whether to search for an edit that fixes a wrong script. That runs edited copies of it.
    patch_timeout: the seconds that this may add.
    settings: any of gamma, gae_lambda and clip_range, as the script is meant to have them.
    """
    wishes, script = Wishes.read(accept, expect), Path(path).resolve()
    if not script.is_file():
        raise InputError(f"there is no script {os.fspath(path)}")
    if isinstance(args, str):
        raise InputError(f"args is the text {args!r}: pass a list, with an item for each argument")
    check_seconds("timeout", timeout)
    check_seconds("patch timeout", patch_timeout)
    for name, value in settings.items():
        if name not in SETTINGS:
            raise InputError(f"a script has no setting {name} to compare: choose from {', '.join(SETTINGS)}")
        if not 0 <= value <= 1:
            raise InputError(f"{name} is {value}: it must be a number from 0 to 1")
    with TemporaryDirectory(prefix="refppo-", ignore_cleanup_errors=True) as folder:
        root = Path(folder).resolve()
        command = [sys.executable, *CHILD, str(root), str(script), *map(str, args)]
        report = as_asked(_run(command, root, timeout), wishes.accept, settings)
        if patch and report.status == 1:
            request = {"accept": wishes.accept, "settings": settings, "deadline": time() + patch_timeout}
            (root / REQUEST).write_bytes(json.dumps(request, default=float).encode())
            search = _run(command, root, patch_timeout)
            report += search if search.patch else not_found(patch_timeout)
    return wishes.judge(report)


def as_asked(report: Report, accept: Sequence[str], settings: dict[str, float]) -> Report:
    """A script's report, compared with the settings that were given, and with some faults accepted."""
    compared = _compare(report.fitted, settings)
    # What the user says overrules a guess from a number's digits.
    if compared.ok and "gae_lambda" in settings:
        report = replace(report, findings=[each for each in report.findings if each.name not in GUESSED])
    return (report + compared).accepting(accept)


def _compare(fitted: dict[str, float], settings: dict[str, float]) -> Report:
    report = Report()
    for name, given in settings.items():
        if name not in fitted:
            report += Report(inconclusive=[f"{name}: it could not be fitted, so it was not compared."])
        elif round(fitted[name] - given, 3) != 0:
            difference = Difference(name, {}, fitted[name], given)
            report += found(SETTINGS[name], Counterexample("Given", {name: given}, difference))
    return report


def _run(command: list[str], root: Path, timeout: float) -> Report:
    with TemporaryFile() as output:
        ending = _wait_for(command, _variables(root), output, timeout)
        if (root / REPORT).exists():
            report = Report.from_json((root / REPORT).read_bytes())
            if report.checked or "SystemExit" not in str(report.inconclusive):
                return report
        else:
            report = Report(inconclusive=[f"The script could not be judged: {ending}."])
        # A script that exits with a status, or dies, has only printed why.
        output.seek(0)
        lines = output.read().decode(errors="replace").split("\n")
    last = [line for line in lines if line.strip()][-LAST_LINES:]
    return report + Report(notes=["\n  ".join(["The script's last output was:", *last])] if last else [])


def _variables(root: Path) -> dict[str, str]:
    """The script works in another folder, so the paths from which it imports are made absolute."""
    paths = [str(Path(each).resolve()) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    return {**os.environ, **VARIABLES, "TMPDIR": str(root), "PYTHONPATH": os.pathsep.join(paths)}


def _wait_for(command: list[str], variables: dict[str, str], output: IO[bytes], timeout: float) -> str:
    """How the process ended. All that it has started ends with it."""
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=variables, start_new_session=True
    ) as child:
        try:
            return f"its process ended with status {child.wait(timeout)}"
        except subprocess.TimeoutExpired:
            return (
                f"it had not made its first updates after {timeout:g} seconds. "
                "Shorten its rollouts, or raise the timeout"
            )
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
