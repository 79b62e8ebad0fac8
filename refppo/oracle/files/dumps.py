"""Checks the arrays of a real run, one stage after another."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.files import stages
from refppo.oracle.files.arrays import tidy
from refppo.oracle.files.precision import largest
from refppo.oracle.files.reading import read
from refppo.oracle.files.rollouts import check_rollout_arrays, looks_standardized
from refppo.oracle.files.stages import Stage
from refppo.oracle.files.vectors import grade
from refppo.oracle.formula import Array, Case
from refppo.oracle.formulas import accepted, losses
from refppo.oracle.formulas.statistics import STANDARDIZE
from refppo.oracle.formulas.tokens import TOKEN_GAE
from refppo.oracle.report import Report

LARGEST_WHOLE = 2**18  # samples in a stage that cannot be cut into tiles
LAYOUTS = (None, "time-major", "batch-major")


def check_file(
    path: str | PathLike[str],
    *,
    layout: str | None = None,
    accept: Sequence[str] = (),
    **settings: float | None,
) -> Report:
    """Check a dump (.npz, .safetensors, .json, .csv), or grade answers to vectors. See `check_arrays`."""
    try:
        contents = read(Path(path))
        if "answers" in contents:
            return grade(contents).accepting(accepted(accept))
        return check_arrays(contents, layout=layout, accept=accept, **settings)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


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
    settings: scalars that the arrays lack, such as gamma=0.99.
    """
    if layout not in LAYOUTS:
        raise InputError(f"a file's layout is time-major or batch-major, not {layout!r}")
    names = accepted(accept)
    arrays, notes = tidy(contents, batch_major=layout == "batch-major")
    arrays |= tidy(settings, batch_major=False)[0]
    with np.errstate(all="ignore"):
        report = _check_rollout(arrays)
        for stage in _later_stages(arrays):
            report += stage if isinstance(stage, Report) else stages.report(stage, *stages.search(stage))
    if not report.checked:
        reasons = report.not_checked or ["It needs, for example, rewards, values, dones and advantages."]
        raise InputError(" ".join(["nothing could be checked.", *reasons, *notes]))
    return (Report(notes=notes) + report).accepting(names)


def _check_rollout(arrays: Case) -> Report:
    if "rewards" not in arrays or "response_mask" in arrays or not arrays.keys() & {"advantages", "returns"}:
        return Report()
    rollout = arrays
    if _standardized_in_place(arrays):
        rollout = {name: array for name, array in arrays.items() if name != "advantages"}
    report = check_rollout_arrays(rollout)
    if (
        report.verdict == "unexplained"
        and "last_value" not in arrays
        or report.verdict == "unexplained"
        and len(set(arrays["rewards"].shape)) == 1
    ):
        turned = check_rollout_arrays({name: np.transpose(array)[()] for name, array in rollout.items()})
        if turned.checked and turned.ok:
            report += Report(
                notes=['With its axes swapped it passes. If it is [N, T], say layout="batch-major".']
            )
    return report


def _standardized_in_place(arrays: Case) -> bool:
    """Whether `advantages` were overwritten after the returns were made, which then hold the raw ones."""
    trio = [arrays.get(name) for name in ("advantages", "returns", "values")]
    if any(np.shape(array) != np.shape(arrays.get("rewards")) for array in trio) or "standardized" in arrays:
        return False
    return looks_standardized(arrays["advantages"]) and not looks_standardized(
        arrays["returns"] - arrays["values"]
    )


def _later_stages(arrays: Case) -> Iterator[Stage | Report]:
    if "rewards" in arrays and _standardized_in_place(arrays):
        arrays = arrays | {
            "standardized": arrays["advantages"],
            "advantages": arrays["returns"] - arrays["values"],
        }
    if "response_mask" in arrays:
        arrays = arrays | {"mask": arrays["response_mask"]}
    for name, (trigger, needs, build) in LATER_STAGES.items():
        if trigger not in arrays:
            continue
        sources = _sources(name, arrays)
        missing = [need for need in needs if need not in sources]
        grids = {need: sources[need] for need in needs if np.ndim(sources.get(need))}
        sizes = {grid.size for grid in grids.values()} | (
            {arrays[trigger].size} if np.ndim(arrays[trigger]) else set()
        )
        if missing:
            yield Report(not_checked=[f"{name}: the file has no {missing[0]}."])
        elif len(sizes) > 1:
            yield Report(not_checked=[f"{name}: the arrays that it needs differ in size."])
        else:
            yield build(sources)
