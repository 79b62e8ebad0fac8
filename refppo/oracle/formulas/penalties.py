"""The KL penalty to a reference policy, estimated from sampled tokens. A token's drift is log p - log p_ref.

A variant here gives each token's `estimates`, their `derivatives` in its log-probability, and its own name.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from refppo.oracle.formula import Array, Case, Changes, Draw, convention, fault, noting_asked
from refppo.oracle.formulas import hazards, losses, sampled

CAPS = (5, 10, 100)
COEFFICIENTS = (1e-4, 1e-3, 0.01, 0.04, 0.1, 1, 10)
MOST_IMPORTANCE = 10  # in OpenRLHF's straight-through gradient


def k3(drifts: Array) -> Array:
    """exp(-d) + d - 1 (Schulman 2020).

    >>> k3(np.log([1, 2])).round(3).tolist()
    [0.0, 0.193]
    """
    estimates: Array = np.expm1(-drifts) + drifts
    return estimates


def own_kl_coef(kl_coef: float, asked: Collection[str]) -> Changes:
    if "ref_log_probs" in asked:
        yield {"kl_coef": kl_coef}


def _hard(draw: Draw) -> Iterator[Case]:
    # Between the ordinary and the extreme cases lies the drift at which a capped estimate stops pulling.
    yield draw(1, 4) | {"shifts": np.array([-4, -3, -2.5, 8]), "kept": np.ones(4, bool), "stage": 1}
    yield from hazards.extreme_padding("log_probs", "ref_log_probs")(draw)


# On samples from the policy, the gradient of KL(policy || reference) is that of drift^2 / 2.
KL_LOSS = replace(
    sampled.ENTROPY,
    name="kl_loss",
    needs=("log_probs", "ref_log_probs"),
    extras=("kl", "kl_coef", "policy_loss", "mask"),
    outputs=("loss",),
    steps=sampled.STEPS
    | {
        "log_probs": lambda ref_log_probs, shifts: ref_log_probs + shifts,
        "log_ratios": lambda log_probs, ref_log_probs: log_probs - ref_log_probs,
        "drifts": lambda log_ratios: log_ratios,
        "importances": lambda: 1,
        "estimates": lambda drifts: drifts**2 / 2,
        "derivatives": lambda drifts: drifts,
        "terms": lambda estimates: estimates,
        "loss": lambda policy_loss, kl_coef, kl: policy_loss + kl_coef * kl,
        "upstream": lambda kl_coef, weights: kl_coef * weights,
    },
    grids={"kept": losses.RATIOS.grids["kept"], "ref_log_probs": losses.LOG_PROBS, "shifts": losses.SHIFTS},
    scalars={"kl_coef": (1.0, 0.5), "policy_loss": (0.0, 1.0)},
    neutral=losses.RATIOS.neutral | {"kl_coef": 1, "policy_loss": 0},
    extreme=sampled.far_apart,
    hard=_hard,
    known_as=("kl-k2",),
    variants=[],
)
# For a penalty that knows that its tokens were sampled from an older policy.
OFF_POLICY_KL_LOSS = replace(
    KL_LOSS,
    name="off_policy_kl_loss",
    needs=(*KL_LOSS.needs, "old_log_probs"),
    steps={
        **KL_LOSS.steps,
        "old_log_probs": lambda log_probs, lags: log_probs - lags,
        "importances": lambda lags: np.exp(lags),
    },
    grids={**KL_LOSS.grids, "lags": [1.25 * shift for shift in losses.SHIFTS]},
    has_vectors=False,
    hide=noting_asked,
    variants=[],
)
KL_LOSSES = [KL_LOSS, OFF_POLICY_KL_LOSS]

fault(*KL_LOSSES)(losses.padding_in_mean)
convention(*KL_LOSSES, max_log_ratio=(5, 10, 20))(sampled.log_ratio_clamped)


def kl_k2(drifts: Array) -> Changes:
    """The penalty is k2, d^2 / 2 with d = log_probs - ref_log_probs. Its gradient is that of
    KL(policy || reference). An option in verl and OpenRLHF."""
    yield {"estimates": drifts**2 / 2, "derivatives": drifts, "penalty": kl_k2}


@convention(*KL_LOSSES)
def kl_k3(drifts: Array) -> Changes:
    """The penalty is k3, exp(-d) + d - 1 with d = log_probs - ref_log_probs, as in the GRPO paper. Its value
    estimates KL(policy || reference), but its gradient follows KL(reference || policy)."""
    yield {"estimates": k3(drifts), "derivatives": -np.expm1(-drifts), "penalty": kl_k3}


@convention(*KL_LOSSES)
def kl_abs(drifts: Array) -> Changes:
    """The penalty is abs(log_probs - ref_log_probs). An option in verl."""
    yield {"estimates": np.abs(drifts), "derivatives": np.sign(drifts), "penalty": kl_abs}


@fault(*KL_LOSSES)
def kl_estimator_as_loss(drifts: Array) -> Changes:
    """The estimate k1, log_probs - ref_log_probs, is differentiated. That gradient averages to 0, so the
    penalty only adds noise.

    Fix: use k2, (log_probs - ref_log_probs)^2 / 2, or put the penalty in the reward.
    """
    yield {"estimates": drifts, "derivatives": 1, "penalty": None}


@convention(*KL_LOSSES)
def kl_straight_through(
    drifts: Array, log_probs: Array, importances: Array, asked: Collection[str]
) -> Changes:
    """The value is k1, k2, k3 or a surrogate, and the gradient is that of k2, which is the right one.
    OpenRLHF weighs that gradient by the ratio to the old policy."""
    values = [drifts, k3(drifts), drifts * log_probs]
    for estimates in values:
        yield {"estimates": estimates, "derivatives": drifts, "penalty": kl_straight_through}
    if "old_log_probs" in asked:
        derivatives = np.minimum(importances, MOST_IMPORTANCE) * drifts
        for estimates in (*values, drifts**2 / 2):
            yield {"estimates": estimates, "derivatives": derivatives, "penalty": kl_straight_through}


@convention(OFF_POLICY_KL_LOSS)
def kl_weighted_k3(drifts: Array, importances: Array) -> Changes:
    """The penalty is k3 times the ratio to the old policy, and both are differentiated. That gives the
    gradient of KL(policy || reference). As in TRL."""
    yield {
        "estimates": importances * k3(drifts),
        "derivatives": importances * drifts,
        "penalty": kl_weighted_k3,
    }


@convention(*KL_LOSSES)
def kl_weighted_k1(drifts: Array, importances: Array) -> Changes:
    """The penalty is k1 times the ratio to the old policy, and both are differentiated. On average that
    gives the gradient of KL(policy || reference)."""
    yield {
        "estimates": importances * drifts,
        "derivatives": importances * (drifts + 1),
        "penalty": kl_weighted_k1,
    }


convention(*KL_LOSSES, max_kl=CAPS)(sampled.kl_capped)
hazards.add_padding_variants(*KL_LOSSES)
