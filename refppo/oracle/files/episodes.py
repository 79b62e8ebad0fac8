"""Works out from a dump where its episodes end and what follows each step, or that it does not say."""

from dataclasses import dataclass

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.files.holes import coincidence, is_no_accident
from refppo.oracle.files.shapes import shape_in
from refppo.oracle.formula import Array, Case
from refppo.oracle.formulas.advantages import FLAGS, GAE, TIME_LIMITS_UNSEEN, shifted, with_last

PER_STEP = ("values", "next_values", "terminated", "truncated", "dones", "episode_starts", *GAE.outputs)
NO_FLAGS = "Episode ends: the file has no flags, so it was read as having none."
NO_FINAL_VALUES = "The bootstrap at time limits: add next_values, with the values of the final observations."
MISALIGNED = (
    "next_values: within an episode they are far from the next row's values, so one of the two is wrong, "
    "or the rows are not an environment's steps in order. See --layout and --num-envs."
)
NO_LAST_VALUE = "The last step's bootstrap: add last_value, and last_done if the flags are episode_starts."


@dataclass
class Rollout:
    """The inputs of GAE, with NaN for each next value that the file does not give."""

    case: Case
    gaps: list[str]
    doubts: list[str]
    unprovable: list[str]  # faults whose numbers correct code could have put in this file too


def read_rollout(arrays: Case) -> Rollout:
    rewards = arrays["rewards"]
    for name in PER_STEP:
        if name in arrays and arrays[name].shape != rewards.shape:
            raise InputError(f"{name} has shape {[*arrays[name].shape]}, but rewards {[*rewards.shape]}")
    terminated, truncated, gaps = _flags(arrays)
    values = arrays["values"] if "values" in arrays else np.zeros_like(rewards)
    case = {"rewards": rewards, "values": values, "terminated": terminated, "truncated": truncated}
    case["last_value"] = arrays.get("last_value", np.nan)
    next_values = case["next_values"] = _next_values(case, arrays.get("next_values", np.nan))
    if shape_in(arrays, "mask") == rewards.shape:
        case["mask"] = arrays["mask"]

    unprovable = []
    if not arrays.keys() & {"last_done", "dones", "terminated"}:  # the last step may have ended its episode
        unprovable.append("bootstrap-dropped")
        if "episode_starts" in arrays:
            next_values = case["next_values"] = with_last(next_values, np.nan)
    # Under next-step autoreset the row after an end has no reward, and does hold the final observation.
    if not rewards[1:][GAE.compute("dones", case)[:-1]].any():
        unprovable.append("bootstrap-from-reset-obs")
    inner = with_last(~GAE.compute("dones", case), False)
    following = GAE.compute("following", case)
    apart, usually = np.abs(next_values - following), np.abs(values - following)
    doubts = [MISALIGNED] if apart.sum(where=inner) > usually.sum(where=inner) / 2 else []
    unknown = np.isnan(next_values) & ~terminated
    needs = {NO_FINAL_VALUES: truncated, NO_LAST_VALUE: ~truncated}
    gaps += [gap for gap, steps in needs.items() if (unknown & steps).any()]
    return Rollout(case, gaps, doubts, unprovable)


def _flags(arrays: dict[str, Array]) -> tuple[Array, Array, list[str]]:
    never = np.zeros(arrays["rewards"].shape, bool)
    if not arrays.keys() & FLAGS:
        if "mask" in arrays:
            raise InputError("mask may mean 1 - dones or valid tokens: give dones, or call it response_mask")
        return never, never, [NO_FLAGS]
    dones = arrays.get("dones", shifted(arrays.get("episode_starts", never), arrays.get("last_done", False)))
    truncated = arrays.get("truncated", dones & ~arrays.get("terminated", dones))
    terminated = arrays.get("terminated", dones & ~truncated)
    return terminated, truncated, [] if "truncated" in arrays or truncated.any() else [TIME_LIMITS_UNSEEN]


def _next_values(case: Case, given: Array | float) -> Array:
    values, truncated = case["values"], case["truncated"]
    following, dones = GAE.compute("following", case), GAE.compute("dones", case)
    inner = with_last(~dones, False)
    if np.any(following, where=inner) and not np.any(np.broadcast_to(given, inner.shape), where=inner):
        given = np.where(truncated, given, np.nan)  # filled in at the time limits only, and 0 elsewhere
    next_values = np.where(~np.isfinite(given) & ~truncated, following, given)
    # A collector that looks at the wrong observation saves a neighbour's value. The right one is unknown.
    limits = truncated & ~case["terminated"]
    suspects = (limits & np.isfinite(following), following), (limits, values), (~dones & ~inner, values)
    for steps, neighbours in suspects:
        repeated = (next_values == neighbours)[steps]
        if repeated.all() and is_no_accident(repeated * coincidence(values)):
            next_values = np.where(steps, np.nan, next_values)
    return next_values
