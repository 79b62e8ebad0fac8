"""Estimates of the entropy and the KL from the log-probabilities of B sampled actions."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.formula import Array, Case, Changes, Draw, convention, fault
from refppo.oracle.formulas import averages, hazards, losses

FAR = 30  # a log-ratio beyond the usual clamps and guards, whose exp() float32 still holds


def far_apart(draw: Draw) -> Iterator[Case]:
    for offset in (-FAR, FAR):
        case = draw(1, 4)
        yield case | {"shifts": case["shifts"] + offset}


STEPS: dict[str, Callable[..., Any]] = {
    **averages.STEPS,
    **losses.RATIO_STEPS,
    "passed": lambda: 1,  # the derivative of the log-ratios in the log-probabilities
    "log_probs_gradient": lambda upstream, passed, derivatives: upstream * passed * derivatives,
    "squares": lambda log_ratios: log_ratios**2,
}
ENTROPY = replace(
    losses.RATIOS,
    name="sampled_entropy",
    needs=("log_probs",),
    extras=("mask",),
    outputs=("entropy",),
    steps=STEPS | {"terms": lambda log_probs: -log_probs, "derivatives": lambda: -1},
    differentiated=("log_probs",),
    variants=[],
)
KL = replace(
    losses.RATIOS,
    name="sampled_kl",
    extras=("ratios", "mask"),
    outputs=("kl",),
    steps=STEPS
    | {
        "estimates": lambda ratios, log_ratios: ratios - 1 - log_ratios,
        "terms": lambda estimates: estimates,
        "derivatives": lambda ratios: ratios - 1,
    },
    differentiated=("log_probs",),
    extreme=far_apart,
    hard=hazards.extreme_padding("log_probs", "old_log_probs"),
    variants=[],
)

fault(ENTROPY, KL)(losses.padding_in_mean)


@convention(KL, max_log_ratio=(5, 10, 20))
def log_ratio_clamped(log_ratios: Array, max_log_ratio: float) -> Changes:
    """The log-ratio is clamped, on both sides or from above, so that its exp() cannot overflow. Beyond the
    clamp the estimate is too low and has no gradient."""
    for low in (-max_log_ratio, None):
        clamped = log_ratios.clip(low, max_log_ratio)
        yield {"log_ratios": clamped, "passed": clamped == log_ratios}


@convention(KL, log_epsilon=(1e-12, 1e-8, 1e-6))
def log_guard(ratios: Array, log_epsilon: float) -> Changes:
    """A small number is added to the ratio before its log is taken, so the estimate is too low where the
    ratio is smaller than that. The difference of the log-probabilities needs no guard."""
    guarded = ratios + log_epsilon
    yield {"ratios": ratios, "log_ratios": np.log(guarded), "passed": ratios / guarded}


@fault(KL)
def outer_product_broadcast(log_probs: Array, old_log_probs: Array) -> Changes:
    """An array of shape [B, 1] was broadcast against one of shape [B], so each log-probability is compared
    with every old one.

    Fix: give both the same shape before you combine them, and assert it.
    """
    # Every estimate is linear in these three, so their means over the old ones stand for all B * B pairs.
    log_ratios = log_probs - old_log_probs.mean()
    ratios = np.exp(log_probs) * np.exp(-old_log_probs).mean()
    yield {"log_ratios": log_ratios, "ratios": ratios, "squares": log_ratios**2 + old_log_probs.var()}


@convention(KL)
def negative_kl_early_stop(log_ratios: Array) -> Changes:
    """The estimate is k1, mean(-log ratio). As in Spinning Up and TorchRL. It can be negative, so an early
    stop may miss a large move; k3, mean(ratio - 1 - log ratio), cannot."""
    yield {"estimates": -log_ratios, "derivatives": -1}


@convention(KL)
def kl_k2(squares: Array, log_ratios: Array) -> Changes:
    """The estimate is k2, mean(log ratio^2) / 2. As in baselines, verl and OpenRLHF."""
    yield {"estimates": squares / 2, "derivatives": log_ratios}


@convention(KL, max_kl=(5, 10, 100))
def kl_capped(estimates: Array, derivatives: Any, max_kl: float) -> Changes:
    """Each sample's estimate is capped, so one that is far off counts for less, and has no gradient. With k3
    and a cap of 10, as in verl and OpenRLHF, a token is no longer pulled back once it is 14 times less likely
    than under the reference."""
    capped = estimates.clip(-max_kl, max_kl)
    yield {"estimates": capped, "derivatives": derivatives * (capped == estimates)}
    yield {"estimates": capped}  # straight through


hazards.add_padding_variants(KL)
