"""A stranger's rollout and GAE loop, with switches for the bugs that strangers have."""

import numpy as np
import pytest

from refppo.oracle import InputError
from refppo.oracle.files import arrays
from refppo.oracle.files.columns import named

HALVES = {"gamma": 0.5, "gae_lambda": 0.5}
# On paper: the deltas are [1, -3, -1], and the episode that ends at step 1 takes nothing from step 2.
PAPER = HALVES | {
    "rewards": [1, 1, 1],
    "values": [2, 4, 6],
    "dones": [0, 1, 0],
    "last_value": 8,
    "advantages": [0.25, -3, -1],
}


def collect(seed=0, steps=24, environments=3, scale=1, dtype=np.float32):
    """Both flags occur, alone and together, and the critic differs at every step."""
    random = np.random.default_rng(seed)
    shape = steps, environments
    values = (scale * random.normal(size=(steps + 1, environments))).astype(dtype)
    terminated, truncated = random.random((2, *shape)) < 0.15
    final_values = (scale * random.normal(size=shape)).astype(dtype)
    return {
        "rewards": random.normal(size=shape).astype(dtype),
        "values": values[:-1],
        "next_values": np.where(terminated | truncated, final_values, values[1:]),
        "last_value": values[-1],
        "terminated": terminated,
        "truncated": truncated,
        "gamma": 0.9,
        "gae_lambda": 0.8,
    }


def estimate(data, *bugs):
    """The data with its advantages and returns."""
    rewards, values, gamma = data["rewards"], data["values"], data["gamma"]
    terminated, truncated = data["terminated"], data["truncated"]
    if "done-off-by-one" in bugs:
        terminated, truncated = (np.vstack([flags[1:], flags[-1:]]) for flags in (terminated, truncated))
    following = np.vstack([values[1:], data["last_value"]])
    advantages, carried = np.zeros_like(rewards), 0
    for t in reversed(range(len(rewards))):
        is_last = t == len(rewards) - 1
        stop, cut, final = terminated[t], terminated[t] | truncated[t], data["next_values"][t]
        if "bootstrap-from-reset-obs" in bugs or "truncation-not-a-boundary" in bugs:
            final = following[t]
        if "bootstrap-from-current-obs" in bugs:
            final = values[t]
        after = np.where(data["truncated"][t], final, following[t])
        if "stale-bootstrap" in bugs and is_last:
            after = values[t]
        if "truncation-as-termination" in bugs:
            stop = cut
        if "terminal-bootstrapped" in bugs:
            stop = stop & ~truncated[t]
        if "truncation-not-a-boundary" in bugs:
            cut = stop
        if "trace-crosses-episode" in bugs:
            cut = False
        delta = rewards[t] + gamma * np.where(stop, 0, after) - values[t]
        if "truncated-step-dropped" in bugs:
            delta = np.where(truncated[t], 0, delta)
        if "last-advantage-zero" in bugs and is_last:
            delta = 0 * delta
        advantages[t] = carried = delta + gamma * data["gae_lambda"] * np.where(cut, 0, carried)
    returns = values.copy() if "returns-from-stale-advantages" in bugs else advantages + values
    return data | {"advantages": advantages, "returns": returns}


def dump(*bugs, **options):
    return estimate(collect(**options), *bugs)


def tidy(contents, layout=None, num_envs=None, dones_mark=None):
    """One rollout's arrays as the stages get them, and the notes on them."""
    found, spelled, _ = named(contents)
    return arrays.tidy(found, spelled, arrays.Reading(layout, num_envs, dones_mark))


def without(data, *unwanted):
    return {name: value for name, value in data.items() if name not in unwanted}


def rounded(data, decimals):
    return {name: np.round(np.asarray(value, float), decimals) for name, value in data.items()}


def names(report):
    return [finding.name for finding in report.findings]


def refusal(function, *arguments, **options):
    """The message with which the call is refused."""
    with pytest.raises(InputError) as caught:
        function(*arguments, **options)
    return str(caught.value)
