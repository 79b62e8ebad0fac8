"""Estimates of the entropy and the KL from the log-probabilities of B sampled actions."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.formula import Array, Case, Changes, Draw, convention, fault
from refppo.oracle.formulas import averages, losses

FAR = 30  # a log-ratio beyond the usual clamps and guards, whose exp() float32 still holds


def _far_apart(draw: Draw) -> Iterator[Case]:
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
        "terms": lambda ratios, log_ratios: ratios - 1 - log_ratios,
        "derivatives": lambda ratios: ratios - 1,
    },
    differentiated=("log_probs",),
    extreme=_far_apart,
    variants=[],
)
# On samples from the policy, the gradient of KL(policy || reference) is that of log_ratio^2 / 2.
KL_LOSS = replace(
    ENTROPY,
    name="kl_loss",
    needs=("log_probs", "ref_log_probs"),
    extras=("kl", "kl_coef", "policy_loss", "mask"),
    outputs=("loss",),
    steps=STEPS
    | {
        "ref_log_probs": lambda old_log_probs: old_log_probs,
        "terms": lambda squares: squares / 2,
        "derivatives": lambda log_ratios: log_ratios,
        "k3": lambda log_ratios: np.expm1(-log_ratios) + log_ratios,
        "loss": lambda policy_loss, kl_coef, kl: policy_loss + kl_coef * kl,
        "upstream": lambda kl_coef, weights: kl_coef * weights,
    },
    scalars={"kl_coef": (1.0, 0.5), "policy_loss": (0.0, 1.0)},
    neutral=losses.RATIOS.neutral | {"kl_coef": 1, "policy_loss": 0},
    extreme=_far_apart,
    variants=[],
)

fault(ENTROPY, KL, KL_LOSS)(losses.padding_in_mean)


@convention(KL, KL_LOSS, max_log_ratio=(5, 10, 20))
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
    """An array of shape [B, 1] met one of shape [B], so each log-probability is compared with every old one.

    Fix: give both the same shape before they meet, and assert it.
    """
    # Every estimate is linear in these three, so their means over the old ones stand for all B * B pairs.
    log_ratios = log_probs - old_log_probs.mean()
    ratios = np.exp(log_probs) * np.exp(-old_log_probs).mean()
    yield {"log_ratios": log_ratios, "ratios": ratios, "squares": log_ratios**2 + old_log_probs.var()}


@convention(KL)
def negative_kl_early_stop(log_ratios: Array) -> Changes:
    """The estimate is k1, mean(-log ratio). As in Spinning Up and TorchRL. It can be negative, so an early
    stop may miss a large move; k3, mean(ratio - 1 - log ratio), cannot."""
    yield {"terms": -log_ratios, "derivatives": -1}


@convention(KL)
def kl_k2(squares: Array, log_ratios: Array) -> Changes:
    """The estimate is k2, mean(log ratio^2) / 2. As in baselines and TRL."""
    yield {"terms": squares / 2, "derivatives": log_ratios}


@fault(KL_LOSS)
def kl_estimator_as_loss(log_ratios: Array, k3: Array) -> Changes:
    """An estimate of the KL is differentiated, which does not give the KL's gradient: that of k1 averages
    to 0, and that of k3 follows the opposite KL. Some libraries keep this knowingly.

    Fix: use k2, (log_probs - ref_log_probs)^2 / 2, or put the penalty in the reward.
    """
    yield {"terms": log_ratios, "derivatives": 1}
    yield {"terms": k3, "derivatives": -np.expm1(-log_ratios)}


@convention(KL_LOSS)
def kl_straight_through(log_ratios: Array, k3: Array, log_probs: Array) -> Changes:
    """The value is k1, k3 or a surrogate, and the gradient is that of k2, which is the right one."""
    for terms in (log_ratios, k3, log_ratios * log_probs):
        yield {"terms": terms}


@convention(KL, KL_LOSS, max_kl=(5, 10, 100))
def kl_capped(terms: Array, derivatives: Any, max_kl: float) -> Changes:
    """Each sample's estimate is capped, so one that is far off counts for less, and has no gradient."""
    capped = terms.clip(-max_kl, max_kl)
    yield {"terms": capped, "derivatives": derivatives * (capped == terms)}
    yield {"terms": capped}  # straight through
