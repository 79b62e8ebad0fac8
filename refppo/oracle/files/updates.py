"""The later stages of a dump: standardising, ratios, losses and their diagnostics, and GAE over tokens."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from refppo.oracle.files.precision import largest
from refppo.oracle.files.stages import Stage
from refppo.oracle.formula import Array, Case, Formula
from refppo.oracle.formulas import distributions, losses, statistics
from refppo.oracle.formulas.advantages import GAE
from refppo.oracle.formulas.tokens import TOKEN_GAE
from refppo.oracle.report import Report

LARGEST_WHOLE = 2**18  # samples in a stage that cannot be cut into tiles
ONE_FAULT_AND_ONE_CONVENTION = 5  # one stored number could match more than that by chance
# The name in the file, and what it claims to be, in the order in which a trainer works them out.
STAGES = {
    "standardized": statistics.STANDARDIZE,
    "ratios": losses.RATIOS,
    "policy_loss": losses.POLICY_LOSS,
    "value_loss": losses.VALUE_LOSS,
    "kl": distributions.SAMPLED_KL,
    "clip_fraction": losses.CLIP_FRACTION,
}


def check_updates(arrays: Case) -> Iterator[Report]:
    """A report for each of these stages that the file has."""
    if {"response_mask", "rewards", "advantages"} <= arrays.keys():
        formula = replace(TOKEN_GAE, needs=(*TOKEN_GAE.needs, *TOKEN_GAE.extras), extras=())
        yield _check("advantages", formula, arrays)
    for name, formula in STAGES.items():
        if name in arrays:
            if name == "standardized" and "fillers" in arrays:
                formula = statistics.STANDARDIZE_WITH_FILLERS
            yield _check(name, replace(formula, axes=GAE.axes), _sources(name, arrays))


def _sources(name: str, arrays: Case) -> Case:
    """The arrays under the names that this stage's formula knows them by."""
    sources = dict(arrays)
    for word in ("log_probs", "values"):
        if f"new_{word}" in arrays:  # then the plain word is the one from the rollout
            if word in arrays:
                sources.setdefault(f"old_{word}", arrays[word])
            sources[word] = arrays[f"new_{word}"]
    if name != "standardized" and "standardized" in arrays:
        sources["advantages"] = arrays["standardized"]
    if name == "value_loss" and "value_clip_range" in arrays:
        sources["clip_range"] = arrays["value_clip_range"]
    return sources


def _check(name: str, formula: Formula, sources: Case) -> Report:
    def unchecked(reason: str) -> Report:
        return Report(not_checked=[f"{name}: {reason}."])

    needs, stored = formula.needs, np.asarray(sources[name])
    if name != "ratios" and "ratios" in sources and "log_probs" in needs:
        # From the file's own ratios, so that a fault in those is not found twice.
        formula = replace(formula, needs=("ratios", *needs[2:]), extras=("mask",))
    if missing := [need for need in formula.needs if need not in sources]:
        return unchecked(f"the file has no {missing[0]}")
    grids = [sources[need] for need in formula.needs if np.ndim(sources[need])]
    shape = grids[0].shape
    if any(grid.shape != shape for grid in grids) or stored.shape not in (shape, ()):
        return unchecked("the arrays that it needs differ in shape")

    case = _defaults(grids[0]) | {need: sources[need] for need in formula.needs}
    case |= {key: sources[key] for key in ("mask", "old_values") if np.shape(sources.get(key)) == shape}
    case |= {key: sources[key] for key in ("clip_range", "minibatch_size") if key in sources}
    if "ratios" in formula.needs:
        case |= {"log_probs": np.log(case["ratios"]), "old_log_probs": 0}
    tiled = grids[0].size > LARGEST_WHOLE
    if tiled and (not stored.ndim or "minibatch_size" in case or name == "advantages"):
        return unchecked(f"it spans more than {LARGEST_WHOLE} samples, so save one minibatch")
    if tiled and name == "standardized":  # each tile gets the moments of the whole
        counted = case["advantages"][case["mask"]]
        case |= {"count": counted.size, "center": counted.mean(), "squares": counted.size * counted.var()}
    if not stored.ndim:
        formula = replace(formula, reach=ONE_FAULT_AND_ONE_CONVENTION)
    # A product magnifies an error by the size of the inputs, and a quotient by its inverse.
    size = largest(grids) or 1
    stage = Stage(name, formula, formula.outputs[0], case, stored, gain=4 * (size + 1 / size), tiled=tiled)
    return stage.report(*stage.search())


def _defaults(like: Array) -> Case:
    """What some variants need and a file may lack, set so that those variants change nothing."""
    everywhere = np.ones(like.shape, bool)
    return {
        "mask": everywhere,
        "splits": ~everywhere,
        "advantages": like,
        "old_values": like,
        "clip_range": np.inf,
    }
