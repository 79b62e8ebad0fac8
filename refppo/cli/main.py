"""usage: refppo COMMAND ...

A small PPO that can be trusted, and an oracle for other people's.

  train       train on an environment, and save the run
  evaluate    play episodes with the agent of a run
  plot        draw the logs of runs

  check       name the bug in a function or in a file of arrays
  explain     say what a fault is and how to fix it
  vectors     write test cases for code in any language

  study       compare variants over many seeds
  benchmark   score agents on tasks or games
  tournament  give the win-rate matrix of agents on a game

`refppo COMMAND --help` says more. The exit status is 0 if all is well, 1 if a check found
something wrong, and 2 for bad input.
"""

import signal
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import refppo
from refppo.cli.arena import benchmark, tournament
from refppo.cli.oracle import check, explain, vectors
from refppo.cli.parser import parse
from refppo.cli.runs import evaluate, plot, train
from refppo.cli.study import study
from refppo.errors import InputError, NotFiniteError

COMMANDS: dict[str, Callable[..., int]] = {
    command.__name__: command
    for command in (train, evaluate, plot, check, explain, vectors, study, benchmark, tournament)
}
BAD_INPUT, INTERRUPTED = 2, 130
STOP_SIGNALS = signal.SIGINT, signal.SIGTERM


def dispatch(words: list[str]) -> int:
    name, *rest = words or ["--help"]
    if name in ("-h", "--help"):
        print(__doc__.strip())
        return 0
    if name == "--version":
        print(version(refppo.__name__))
        return 0
    if name not in COMMANDS:
        raise InputError(f"there is no command {name!r}; choose from {', '.join(COMMANDS)}")
    return COMMANDS[name](**parse(COMMANDS[name], rest))


def main(argv: list[str] | None = None) -> int:
    # As under `python -m`, the user's modules in this folder can be named as module:function.
    sys.path.append(str(Path.cwd()))
    # Both then raise KeyboardInterrupt, even in a background job, for which a shell turns SIGINT off.
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in STOP_SIGNALS}
    try:
        return dispatch(sys.argv[1:] if argv is None else argv)
    except (InputError, NotFiniteError, OSError) as error:
        text = " ".join([str(error), *getattr(error, "__notes__", [])])
        print("refppo:", *text.splitlines(), file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt as error:
        print("refppo: interrupted", *getattr(error, "__notes__", []), file=sys.stderr)
        return INTERRUPTED
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
