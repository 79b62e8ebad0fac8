"""Works out from a dump where its episodes end and what follows each step, or that it does not say."""

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Case
from refppo.oracle.formulas.advantages import FLAGS, TIME_LIMITS_UNSEEN, shifted, with_last

PER_STEP = (
    "values",
    "next_values",
    "terminated",
    "truncated",
    "dones",
    "episode_starts",
    "advantages",
    "returns",
)


def rollout_case(arrays: Case) -> tuple[Case, list[str]]:
    """The inputs of GAE, with NaN for each next value that the file does not give, and what that leaves out."""
    rewards = arrays["rewards"]
    for name in PER_STEP:
        if name in arrays and arrays[name].shape != rewards.shape:
            raise InputError(
                f"{name} has shape {list(arrays[name].shape)}, but rewards {list(rewards.shape)}"
            )
    terminated, truncated, gaps = _flags(arrays)
    values = arrays["values"] if "values" in arrays else np.zeros_like(rewards)
    last_value = arrays.get("last_value", np.full_like(values[-1], np.nan))
    next_values = _next_values(arrays.get("next_values"), values, shifted(values, last_value), truncated)
    if "episode_starts" in arrays and not arrays.keys() & {"last_done", "dones", "terminated"}:
        next_values = with_last(next_values, np.nan)  # the last step may have ended its episode
    unknown = np.isnan(next_values) & ~terminated
    if (unknown & truncated).any():
        gaps.append(
            "The bootstrap at time limits: add next_values, with the values of the final observations."
        )
    if (unknown & ~truncated).any():
        gaps.append("The last step: add last_value, and last_done if the flags are episode_starts.")
    case = {"rewards": rewards, "values": values, "terminated": terminated, "truncated": truncated}
    case |= {"next_values": next_values, "last_value": last_value}
    if np.shape(arrays.get("mask")) == rewards.shape:
        case["mask"] = arrays["mask"]
    return case, gaps


def _flags(arrays: Case) -> tuple[Array, Array, list[str]]:
    never = np.zeros(arrays["rewards"].shape, bool)
    if not arrays.keys() & FLAGS:
        if "mask" in arrays:
            raise InputError("mask may mean 1 - dones or valid tokens: give dones, or call it response_mask")
        return never, never, ["Episode ends: the file has no flags, so it was read as having none."]
    dones = arrays.get("dones", shifted(arrays.get("episode_starts", never), arrays.get("last_done", False)))
    truncated = arrays.get("truncated", dones & ~arrays.get("terminated", dones))
    terminated = arrays.get("terminated", dones & ~truncated)
    return terminated, truncated, [] if "truncated" in arrays or truncated.any() else [TIME_LIMITS_UNSEEN]


def _next_values(given: Array | None, values: Array, following: Array, truncated: Array) -> Array:
    next_values = np.where(truncated, np.nan, following)
    if given is None:
        return next_values
    # Within an episode the next value is the next row's, whatever the file says: some fill in only the ends.
    wanted = np.isnan(next_values)
    # Values that merely repeat a neighbour's are not those of the final observations.
    limits = with_last(truncated, False)
    if limits.any() and any((given[limits] == near[limits]).all() for near in (following, values)):
        wanted &= ~truncated
    return np.where(wanted, given, next_values)
