"""The oracle's commands. Each imports it late, so that --help is quick."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType

from refppo.errors import InputError


@contextmanager
def _oracle() -> Iterator[ModuleType]:
    from refppo import oracle

    try:
        with redirect_stdout(sys.stderr):  # what the user's own code prints is no result
            yield oracle
    except oracle.InputError as error:
        raise InputError(error) from error


def check(
    what: str,
    function: str | None = None,
    *,
    framework: str | None = None,
    layout: str | None = None,
    accept: list[str] | None = None,
    gamma: float | None = None,
    gae_lambda: float | None = None,
    clip_range: float | None = None,
    json: bool = False,
) -> int:
    """Name the bug in a file of arrays or of answers, or in a function.

    refppo check FILE                  .npz, .safetensors, .json or .csv
    refppo check gae MODULE:FUNCTION   or FILE.py:FUNCTION; `refppo explain` lists the checks beside gae

    --framework   whose arrays a function takes: numpy (the default), torch or jax
    --layout      time-major for [T, N], batch-major for [N, T], or single for a function of [T]
    --accept      the name of a fault to count as a convention; may be repeated
    --gamma, --gae-lambda, --clip-range   settings that a file lacks
    --json        print the report as JSON
    """
    options = {"layout": layout, "accept": accept or []}
    with _oracle() as oracle:
        if not function:
            if framework:
                raise InputError("--framework is for a function, as in `refppo check gae MODULE:FUNCTION`")
            report = oracle.check_file(
                what, **options, gamma=gamma, gae_lambda=gae_lambda, clip_range=clip_range
            )
        elif {gamma, gae_lambda, clip_range} != {None}:
            raise InputError("a function is tried at many settings, so only a file takes them as flags")
        else:
            loaded = oracle.load_function(function)
            report = oracle.check_function(
                what.replace("-", "_"), loaded, framework=framework or "numpy", **options
            )
    print(report.to_json() if json else report)
    return 0 if report.ok else 1


def explain(fault: str | None = None) -> int:
    """Say what FAULT is and how to fix it. With no name, list every check, fault and convention."""
    with _oracle() as oracle:
        text = oracle.explain(fault)
    print(text)
    return 0


def vectors(folder: Path) -> int:
    """Write conformance cases to FOLDER as plain JSON, with a schema. `refppo check` grades answers."""
    with _oracle() as oracle:
        paths = oracle.write_vectors(folder)
    print(*paths, sep="\n")
    return 0
