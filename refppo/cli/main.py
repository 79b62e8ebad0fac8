"""Run a command, print its result, and turn whatever else happens into a message and an exit status."""

import signal
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

import refppo
from refppo.cli.arena import benchmark, tournament
from refppo.cli.oracle import check, explain, vectors
from refppo.cli.parser import Command, HelpWantedError, Result, overview, parse
from refppo.cli.runs import evaluate, plot, train
from refppo.cli.streams import Unfailing, deliver
from refppo.cli.study import study
from refppo.errors import InputError, NotFiniteError
from refppo.names import is_installed
from refppo.runs.interrupts import stop_on_signals

DESCRIPTION = """\
A small PPO trainer, and an oracle that checks other PPO code. `refppo COMMAND --help` says more.
The exit status is 0 if all is well, 1 if a check found something wrong or your code failed,
2 for bad input, and 130 if the command was interrupted."""
COMMANDS: dict[str, Command] = {
    command.__name__: command
    for command in (train, evaluate, plot, check, explain, vectors, study, benchmark, tournament)
}
FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def dispatch(words: list[str]) -> Result:
    name, *rest = words or ["--help"]
    if name in ("-h", "--help"):
        return Result(overview(COMMANDS, DESCRIPTION))
    if name == "--version":
        return Result(refppo.__version__)
    if name not in COMMANDS:
        raise InputError(f"there is no command {name!r}; choose from {', '.join(COMMANDS)}")
    try:
        arguments = parse(COMMANDS[name], rest)
    except HelpWantedError as wanted:
        return Result(str(wanted))
    return COMMANDS[name](**arguments)


def main(argv: list[str] | None = None) -> int:
    progress: Any = Unfailing(sys.stderr or StringIO())
    # Even in a background job, for which a shell turns SIGINT off.
    with stop_on_signals(always=(signal.SIGINT, signal.SIGTERM)), redirect_stderr(progress):
        try:
            with redirect_stdout(progress):  # what a command or the user's code prints is not the result
                result = dispatch(sys.argv[1:] if argv is None else argv)
            return result.status if deliver(result.text) else BAD_INPUT
        except KeyboardInterrupt as error:
            _say("interrupted", error)
            return INTERRUPTED
        except (InputError, NotFiniteError) as error:
            _say(f"{error}{_place(error.__cause__)}", error)
            return BAD_INPUT
        except ModuleNotFoundError as error:
            if error.name != "torch":
                raise
            _say("this needs torch, which is not installed; run: pip install torch", error)
            return BAD_INPUT
        except (OSError, SystemExit) as error:
            if isinstance(error, OSError) and _is_our_own(error):
                _say(str(error), error)
                return BAD_INPUT
            traceback.print_exception(error)  # as Python would for any other error in the user's code
            return FAILED


def _say(text: str, error: BaseException) -> None:
    print("refppo:", *text.splitlines(), *getattr(error, "__notes__", []), file=sys.stderr)


def _place(cause: BaseException | None) -> str:
    """The last line of the user's own code that an error came through."""
    frames = traceback.extract_tb(cause.__traceback__) if cause else []
    for frame in reversed(frames):
        if Path(frame.filename).is_file() and not is_installed(frame.filename):
            return f" (at {frame.filename}, line {frame.lineno})"
    return ""


def _is_our_own(error: OSError) -> bool:
    """Whether its traceback has only refppo's and Python's code. An error from a worker has a cause."""
    modules = [frame.f_globals["__name__"] for frame, _ in traceback.walk_tb(error.__traceback__)]
    packages = {module.partition(".")[0] for module in modules}
    return not error.__cause__ and packages.issubset({refppo.__name__, *sys.stdlib_module_names})
