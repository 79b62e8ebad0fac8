"""The later stages of a dump: standardising, ratios, losses and their diagnostics, and GAE over tokens."""

from dataclasses import replace

import numpy as np

from refppo.oracle.files.precision import FLOAT32, input_rounding, largest
from refppo.oracle.files.stages import examine, tiles, unchecked, whole
from refppo.oracle.formula import Array, Case, Formula
from refppo.oracle.formulas import distributions, losses, statistics
from refppo.oracle.formulas.advantages import GAE
from refppo.oracle.formulas.tokens import TOKEN_GAE
from refppo.oracle.report import Report
from refppo.oracle.search import count_faults

LARGEST_WHOLE = 2**18  # samples in a stage that cannot be cut into tiles
ONE_FAULT_AND_ONE_CONVENTION = 5  # one stored number could match more than that by chance
# The name in the file, and what it claims to be, in the order in which a trainer works them out.
STAGES = {
    "standardized": statistics.STANDARDIZE,
    "ratios": losses.RATIOS,
    "policy_loss": replace(losses.POLICY_LOSS, needs=(*losses.POLICY_LOSS.needs, "clip_range")),
    "value_loss": losses.VALUE_LOSS,
    "kl": distributions.SAMPLED_KL,
    "clip_fraction": replace(losses.CLIP_FRACTION, needs=(*losses.CLIP_FRACTION.needs, "clip_range")),
}
READ_BY = {"standardized": ["policy_loss"], "ratios": ["policy_loss", "kl", "clip_fraction"]}


def check_tokens(arrays: Case) -> Report:
    """Check the advantages and returns of B responses of T tokens."""
    report = Report()
    for name in TOKEN_GAE.outputs:
        if name in arrays:
            is_plain_sum = name == "returns" and "values" not in arrays
            neutral = {"values": np.zeros_like(arrays["rewards"]), "gae_lambda": 1} if is_plain_sum else {}
            formula = replace(TOKEN_GAE, needs=TOKEN_GAE.needs + TOKEN_GAE.extras, outputs=(name,))
            report += _check(name, formula, neutral | arrays)
    return report


def check_updates(arrays: Case) -> Report:
    """Check each of STAGES that the file has."""
    report = Report()
    for name, formula in STAGES.items():
        if name in arrays:
            if name == "standardized" and "fillers" in arrays:
                formula = statistics.STANDARDIZE_WITH_FILLERS
            report += _check(name, replace(formula, axes=GAE.axes), _sources(name, arrays))
    return report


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
    answer = np.asarray(sources[name])
    if "ratios" in formula.extras and "ratios" in sources:
        # From the file's own ratios, so that a fault in those is not found twice.
        formula = replace(formula, needs=("ratios", *formula.needs[2:]))
    if missing := [need for need in formula.needs if need not in sources]:
        report = unchecked(name, f"the file has no {missing[0]}")
        # What is there as the input of a later stage makes no claim of its own.
        return Report(not_checked=report.inconclusive) if sources.keys() & READ_BY.get(name, ()) else report
    grids = [sources[need] for need in formula.needs if np.ndim(sources[need])]
    like, *_ = grids
    if any(grid.shape not in (like.shape, ()) for grid in [*grids, answer]):
        return unchecked(name, "the arrays that it needs differ in shape")
    tiled = like.size > LARGEST_WHOLE
    if tiled and (name not in ("standardized", "ratios") or "minibatch_size" in sources):
        return unchecked(name, f"it spans more than {LARGEST_WHOLE} samples, so save one minibatch")

    case = _optional(formula, like, sources) | {need: sources[need] for need in formula.needs}
    case["answer"] = answer
    if "value_clip_range" in sources:
        case["sees_clip_range"] = True
    if "ratios" in formula.needs:
        case |= {"log_probs": np.log(case["ratios"]), "old_log_probs": np.zeros_like(like)}
    if tiled and name == "standardized":  # each tile gets the moments of the whole
        counted = like[case["mask"]]
        case |= {"count": counted.size, "center": counted.mean(), "squares": counted.size * counted.var()}
    if answer.ndim:
        case["judged"] = case["mask"]
    else:
        formula = replace(formula, reach=ONE_FAULT_AND_ONE_CONVENTION)
    # A product magnifies an error by the size of the inputs, and standardising by one over their std.
    gain = 4 * (1 + (1 / (like.std() or 1) if name == "standardized" else largest(grids)))
    slack = _share_on_the_edge(case, grids) if name == "clip_fraction" else 0
    stage = examine(name, formula, case, gain, tiles if tiled else whole, slack)
    trial = stage.trials[0]
    # A lone number that is only just wrong lies near many a fault's by chance.
    if not answer.ndim and not replace(trial, tolerance=10 * trial.tolerance).refutes(()):
        stage.explanations = [each for each in stage.explanations if not count_faults(each)]
    return stage.report()


def _optional(formula: Formula, like: Array, sources: Case) -> Case:
    """What some variants need. Where the file lacks it, it is set so that those variants explain nothing."""
    everywhere = np.ones(like.shape, bool)
    defaults = {"advantages": np.nan, "old_values": like, "clip_range": np.inf}
    case = {name: defaults[name] for name in formula.extras if name in defaults}
    case |= {"mask": everywhere, "splits": ~everywhere}
    present = [name for name in (*case, "minibatch_size") if name in sources]
    return case | {name: sources[name] for name in present if np.shape(sources[name]) in (like.shape, ())}


def _share_on_the_edge(case: Case, grids: list[Array]) -> float:
    """The share of ratios so near the clip that rounding decides their side."""
    ratios = losses.RATIOS.compute("ratios", case)
    noise = FLOAT32 * largest(grids) + sum(map(input_rounding, grids))
    return float((np.abs(np.abs(ratios - 1) - case["clip_range"]) < 2 * noise)[case["mask"]].mean())
