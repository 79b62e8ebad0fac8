"""Runs a script under all the watchers, as often as it takes to guess what it was written for."""

import runpy
import sys
import textwrap
import traceback
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

from refppo.oracle.scripts.record import Record
from refppo.oracle.scripts.watching import machine
from refppo.oracle.scripts.watching.environments import Environments
from refppo.oracle.scripts.watching.gyms import Guesses, Gyms
from refppo.oracle.scripts.watching.places import BENEATH, INSTALLED
from refppo.oracle.scripts.watching.scratch import scratch_folder
from refppo.oracle.scripts.watching.watcher import Enough, Watcher

LONGEST_ERROR = 300  # characters


@dataclass
class Run:
    record: Record
    notes: list[str]
    error: BaseException | None

    def failure(self) -> str | None:
        """The script's own error, if any, with the last line of its own code that this came through."""
        if self.error is None:
            return None
        frames = traceback.extract_tb(self.error.__traceback__)
        own = [each for each in frames if not each.filename.startswith((*BENEATH, *INSTALLED, "<"))]
        where = f" (at {own[-1].filename}:{own[-1].lineno})" if own else ""
        return f"{type(self.error).__name__}: {textwrap.shorten(str(self.error), LONGEST_ERROR)}{where}"


def _is_neighbour(module: Any, folder: Path) -> bool:
    """Whether it is the script's own. A package with no __init__.py has only a folder."""
    attributes = getattr(module, "__dict__", {})
    places = map(str, [attributes.get("__file__"), *attributes.get("__path__", ())])
    return any(Path(each).is_relative_to(folder) and not each.startswith(INSTALLED) for each in places)


def run_once(path: Path, args: list[str], guesses: Guesses) -> tuple[Run, list[str]]:
    """Also gives the names of the guesses that it needed."""
    record, error, loaded, gyms = Record(), None, set(sys.modules), Gyms(guesses)
    absent = [name for name in guesses.absent if name != "gym"]
    script, watcher = str(path), Watcher(record)
    with ExitStack() as patches:
        patches.enter_context(patch.multiple(sys, argv=[script, *args], path=[str(path.parent), *sys.path]))
        machine.take_over(patches, guesses.has_gpu, gyms.asked)
        gyms.take_over(Environments(watcher.log, patches, watcher.before_step), patches)
        sys.modules.update(
            {name: module_from_spec(ModuleSpec(name, None, is_package=True)) for name in absent}
        )
        watcher.take_over(patches)
        try:
            with suppress(Enough):
                runpy.run_path(script, run_name="__main__")
        except (Exception, SystemExit) as raised:
            error = None if isinstance(raised, SystemExit) and not raised.code else raised
    watcher.finish()
    # The script's neighbours keep state, and hold what was patched.
    new = sys.modules.keys() - loaded
    for name in [each for each in new if each in absent or _is_neighbour(sys.modules[each], path.parent)]:
        del sys.modules[name]
    notes = [f"{name} is not installed, so an empty module stood in for it." for name in absent]
    return Run(record, [*notes, *gyms.notes], error), [*gyms.asked]


def run_script(path: Path, args: list[str], home: Path) -> Run:
    """The first run that reaches an update or ends well. Failing that, the first to get furthest.

    Each has a scratch folder in `home`.
    """
    attempts, failures = [Guesses()], []
    for guesses in attempts:
        with scratch_folder(home):
            run, asked = run_once(path, args, guesses)
        if run.record.updates or not run.error:
            return run
        failures.append(run)
        if isinstance(run.error, ModuleNotFoundError) and run.error.name not in (None, *guesses.absent):
            # Often it is imported only to register environments, or for a feature that is not in use.
            attempts.append(guesses._replace(absent=(*guesses.absent, str(run.error.name))))
        else:
            others = [guesses._replace(**{name: True}) for name in asked]  # type: ignore[arg-type]
            attempts += [each for each in others if each not in attempts]
    # A module's absence is the cause only if the script then missed something in the stand-in.
    causes = [
        run
        for run, after in zip(failures, [*failures[1:], run])
        if not isinstance(run.error, ModuleNotFoundError) or f"'{run.error.name}'" in str(after.error)
    ]
    return max(causes or failures, key=lambda run: len(run.record.moments))
