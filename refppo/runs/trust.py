"""A run names code, and may come from anyone. This decides what opening one may import and call.

Where a file lies cannot show who wrote it, so the code that the user trains with is noted outside the run: an
empty file in the user's state folder, called by a digest of the name, its arguments and its place on disk.
"""

import inspect
import json
import shlex
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import platformdirs
from torch import nn

from refppo.arena.games import module_function
from refppo.core.environments import find_function
from refppo.errors import InputError
from refppo.names import is_installed, is_module, places
from refppo.runs.settings import Settings

NOTES = "named-code-1"  # with the format's version
UNNAMED = "<unnamed>"  # stands for what `refppo.save` could not name, such as a lambda


class Code(NamedTuple):
    name: str  # an id, module:Id, module:function, or a game's module
    arguments: Mapping[str, Any]

    @property
    def module(self) -> str:
        """Empty for a plain id, which imports nothing of its own choosing."""
        return self.name if is_module(self.name) else self.name.rpartition(":")[0]

    def note(self) -> Path:
        facts = json.dumps([self.name, self.arguments, places(self.module)], sort_keys=True)
        return platformdirs.user_state_path("refppo") / NOTES / sha256(facts.encode()).hexdigest()


def named_by(settings: Settings) -> list[tuple[str, Code]]:
    """All the code of a run, each with the setting that names it."""
    test_env, test_kwargs = settings.test_environment()
    return [
        ("env", Code(settings.env, settings.env_kwargs)),
        ("env" if test_env == settings.env else "eval_env", Code(test_env, test_kwargs)),
        *(("encoder", Code(name, {})) for name in [settings.encoder] if name),
        *(("signals", Code(name, {})) for name in settings.signals),
    ]


def remember(code: Code) -> None:
    """The user has trained with this code. If that cannot be noted, they will be asked to name it again."""
    if code.module:
        with suppress(OSError):
            code.note().parent.mkdir(parents=True, exist_ok=True)
            code.note().touch()


def check_stored(code: Code, run: Path, flag: str) -> None:
    """Refuse code that only the run has named, unless it is harmless. `run` is a folder or a checkpoint."""
    if code.name == UNNAMED:
        raise InputError(f"{run} was saved from Python with code that has no name; give it as {flag}")
    folder, found = (run if run.is_dir() else run.parent).resolve(), places(code.module)
    came_with_run = any(_overlap(Path(place).resolve(), folder) for place in found)
    with suppress(OSError):
        if not came_with_run and code.note().exists():
            return
    arguments = f" and the arguments {json.dumps(code.arguments)}" if code.arguments else ""
    remedy = f"if you trust that{arguments}, give {shlex.quote(code.name)} as {flag}"
    # Importing a package's __main__ starts its program.
    is_library = all(map(is_installed, found)) and "__main__" not in code.module
    if not is_library and code.module not in sys.modules:
        raise InputError(f"this run asks to import {code.module} from {', '.join(found)}; {remedy}")
    if _calls_library_function(code.name):
        raise InputError(f"this run asks to call a function of an installed package; {remedy}")


def check_run(settings: Settings, run: Path, given: Collection[str]) -> None:
    """Check all the code of a run that is about to train, apart from the settings that the user gave."""
    for setting, code in named_by(settings):
        if setting not in given:
            check_stored(code, run, "ENV" if setting == "env" else f"--{setting.replace('_', '-')}")


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def _calls_library_function(name: str) -> bool:
    """Such as subprocess:run, with the arguments that the run holds."""
    try:
        is_other_game = is_module(name) and not name.startswith("pettingzoo.")
        function = module_function(name) if is_other_game else find_function(name)
    except Exception:
        return False  # using the name will say what is wrong
    if function is None or (inspect.isclass(function) and issubclass(function, gymnasium.Env | nn.Module)):
        return False
    home = getattr(inspect.getmodule(function), "__file__", None)
    return home is None or is_installed(home)
