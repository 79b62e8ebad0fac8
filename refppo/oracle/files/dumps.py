"""Checks the arrays of a real run, one stage after another."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.files.arrays import tidy
from refppo.oracle.files.reading import read
from refppo.oracle.files.rollouts import check_rollout_arrays, looks_standardized
from refppo.oracle.files.updates import LARGEST_WHOLE, check_updates
from refppo.oracle.files.vectors import grade
from refppo.oracle.formula import Case
from refppo.oracle.formulas import accepted
from refppo.oracle.report import Report


def check_file(path: str | PathLike[str], *, accept: Sequence[str] = (), **options: Any) -> Report:
    """Check a dump (.npz, .safetensors, .json, .csv) as `check_arrays` does, or grade answers to vectors."""
    names = accepted(accept)
    try:
        contents = read(Path(path))
        report = grade(contents) if "answers" in contents else check_arrays(contents, **options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return report.accepting(names)


def check_arrays(
    contents: Mapping[str, Any],
    *,
    layout: str | None = None,
    accept: Sequence[str] = (),
    **settings: float | None,
) -> Report:
    """Check each stage that these named arrays allow. If they allow none, raise InputError.

    layout: "batch-major" if the arrays are [N, T].
    accept: the names of faults to count as conventions.
    settings: scalars to add to the arrays or to put in their place, such as gamma=0.99.
    """
    if layout not in (None, "time-major", "batch-major"):
        raise InputError(f"a file's layout is time-major or batch-major, not {layout!r}")
    with np.errstate(all="ignore"):
        arrays, notes = tidy(contents, layout)
        arrays |= tidy(settings)[0]
        report = _check_all(arrays)
    if not report.checked:
        reasons = report.not_checked or ["It needs, for example, rewards, values, dones and advantages."]
        raise InputError(" ".join(["nothing could be checked.", *reasons, *notes]))
    return (Report(notes=notes) + report).accepting(accepted(accept))


def _check_all(arrays: Case) -> Report:
    if "rewards" not in arrays or "response_mask" in arrays or not arrays.keys() & {"advantages", "returns"}:
        return sum(check_updates(arrays), Report())
    if not _standardized_in_place(arrays):
        return sum(check_updates(arrays), _check_rollout(arrays))
    rest = {name: array for name, array in arrays.items() if name != "advantages"}
    report = _check_rollout(rest)
    # The raw advantages live on in the returns, unless those are plain discounted sums.
    if report.fitted.get("gae_lambda") != 1 and "reward-to-go" not in [each.name for each in report.findings]:
        rest["advantages"] = arrays["returns"] - arrays["values"]
    report += Report(notes=["The advantages look standardised, so they were read as standardized."])
    return sum(check_updates(rest | {"standardized": arrays["advantages"]}), report)


def _standardized_in_place(arrays: Case) -> bool:
    """Whether `advantages` were overwritten after the returns were made."""
    if any(
        np.shape(arrays.get(name)) != arrays["rewards"].shape for name in ("advantages", "returns", "values")
    ):
        return False
    return looks_standardized(arrays["advantages"]) and not looks_standardized(
        arrays["returns"] - arrays["values"]
    )


def _check_rollout(arrays: Case) -> Report:
    report = check_rollout_arrays(arrays)
    steps, environments = arrays["rewards"].shape
    # A wrong layout looks just like a wrong result. An entry for each environment settles it, unless T is N.
    in_doubt = steps == environments or not arrays.keys() & {"last_value", "last_done"}
    if not report.ok and in_doubt and steps * environments <= LARGEST_WHOLE:
        turned = check_rollout_arrays({name: np.transpose(array)[()] for name, array in arrays.items()})
        if turned.checked and turned.ok:
            report += Report(
                notes=['With its axes swapped it passes. If it is [N, T], say layout="batch-major".']
            )
    return report
