"""Checks the arrays of a real run, one stage after another."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from refppo.oracle.catalogue import accepted
from refppo.oracle.errors import InputError
from refppo.oracle.files.arrays import tidy
from refppo.oracle.files.reading import read
from refppo.oracle.files.rollouts import check_rollout_arrays, looks_standardized
from refppo.oracle.files.shapes import shape_in
from refppo.oracle.files.updates import check_tokens, check_updates
from refppo.oracle.files.vectors import grade
from refppo.oracle.formula import Case
from refppo.oracle.report import Report

IN_PLACE = "The advantages look standardised, so they were read as standardized, and returns - values as raw."
FLAT = "This was read as one environment. If it holds several, reshape it to [T, N], or add a column env."
TURNED = "With its axes swapped it passes. If it is [N, T], give the layout batch-major."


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

    layout: "time-major" for [T, N] or "batch-major" for [N, T]. By default [T, N], unless the arrays say not.
    accept: the names of faults to count as conventions.
    settings: scalars to add to the arrays or to put in their place, such as gamma=0.99.
    """
    if layout not in (None, "time-major", "batch-major"):
        raise InputError(f"a file's layout is time-major or batch-major, not {layout!r}")
    with np.errstate(all="ignore"):
        scalars, more_notes = tidy(settings)
        arrays, notes = tidy(contents, layout)
        report = _check_all(arrays | scalars)
        if report.verdict == "unexplained":
            # Stable-Baselines3 flattens some arrays one environment after another.
            arrays, other_notes = tidy(contents, layout, by_columns=True)
            if other_notes != notes:
                other = _check_all(arrays | scalars)
                if other.checked == report.checked and other.verdict != "unexplained":
                    report, notes = other, other_notes
    report = Report(notes=notes + more_notes) + report
    if not report.checked:
        reasons = report.inconclusive or ["It needs, for example, rewards, values, dones and advantages."]
        raise InputError(" ".join(["nothing could be checked.", *reasons, *report.notes]))
    return report.accepting(accepted(accept))


def _check_all(arrays: Case) -> Report:
    if "rewards" not in arrays or not arrays.keys() & {"advantages", "returns"}:
        return check_updates(arrays)
    if "response_mask" in arrays:
        return check_tokens(arrays) + check_updates(arrays)
    if _standardized_in_place(arrays):
        report = _check_rollout({name: array for name, array in arrays.items() if name != "advantages"})
        if report.status == 1:
            return report + check_updates(arrays)
        # The raw advantages live on in the returns, unless those are plain discounted sums.
        names = [finding.name for finding in report.findings]
        if "reward-to-go" not in names and report.fitted.get("gae_lambda") != 1:
            both = {"advantages": arrays["returns"] - arrays["values"], "standardized": arrays["advantages"]}
            return report + Report(notes=[IN_PLACE]) + check_updates(arrays | both)
    return _check_rollout(arrays) + check_updates(arrays)


def _standardized_in_place(arrays: Case) -> bool:
    """Whether `advantages` were overwritten after the returns were made."""
    shapes = {shape_in(arrays, name) for name in ("rewards", "values", "advantages", "returns")}
    if len(shapes) > 1 or not looks_standardized(arrays["advantages"]):
        return False
    return not looks_standardized(arrays["returns"] - arrays["values"])


def _check_rollout(arrays: Case) -> Report:
    report = check_rollout_arrays(arrays)
    steps, environments = arrays["rewards"].shape
    # A wrong layout looks just like a wrong result. An entry for each environment settles it, unless T is N.
    in_doubt = steps == environments or not arrays.keys() & {"last_value", "last_done"}
    if report.verdict == "unexplained" and in_doubt and "next_values" not in arrays:
        if environments == 1:
            return report + Report(notes=[FLAT])
        turned = check_rollout_arrays({name: getattr(each, "T", each) for name, each in arrays.items()})
        if turned.checked and turned.ok:
            report += Report(notes=[TURNED])
    return report
