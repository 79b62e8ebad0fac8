"""The clipped surrogate (Schulman et al. 2017) and the value loss, on B samples.

A loss is a weighted sum of terms, and its gradient the same weights times the terms' slopes.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.cases import MOSTLY, QUARTERS
from refppo.oracle.formula import Array, Case, Changes, Draw, Formula, convention, fault
from refppo.oracle.formulas.statistics import standardized_unguarded, standardizings

CLIP_RANGES = (0.2, 0.1, 0.3)
# Most ratios lie near the clip range, on both sides of each bound, and some far outside it.
SHIFTS = [quarter / 8 for quarter in QUARTERS] + [quarter / 2 for quarter in QUARTERS[::4]]
LOG_PROBS = [quarter for quarter in QUARTERS if quarter <= -2]
MEAN_STEPS: dict[str, Callable[..., Any]] = {
    "mask": lambda kept: kept | ~kept.any(axis=-1, keepdims=True),
    "weights": lambda mask: mask / mask.sum(),
    "loss": lambda weights, terms: (weights * terms).sum(),
}
RATIO_STEPS: dict[str, Callable[..., Any]] = MEAN_STEPS | {
    "log_probs": lambda old_log_probs, shifts: old_log_probs + shifts,
    "log_ratios": lambda log_probs, old_log_probs: log_probs - old_log_probs,
    "ratios": lambda log_ratios: np.exp(log_ratios),
    "clipped": lambda ratios, clip_range: np.clip(ratios, 1 - clip_range, 1 + clip_range),
}


def _all_policy_pairs(ratios: Array, clipped: Array, advantages: Array) -> list[Array]:
    # A term is linear in the advantage on each side of 0, so two means stand for all B * B pairs.
    means = [side(advantages, 0).mean() for side in (np.maximum, np.minimum)]
    cases = [{"ratios": ratios, "clipped": clipped, "advantages": mean} for mean in means]
    return [np.add(*(POLICY_LOSS.compute(step, case) for case in cases)) for step in ("terms", "slopes")]


def _all_value_pairs(values: Array, returns: Array) -> list[Array]:
    errors = values - returns.mean()
    return [errors**2 + returns.var(), 2 * errors]


def _one_large(name: str) -> Callable[[Draw], list[Case]]:
    """A case in which this input reaches 64, for code that caps it."""

    def designed(draw: Draw) -> list[Case]:
        case = draw(4, 4)
        return [case | {name: 16 * case[name]}]

    return designed


RATIOS = Formula(
    name="ratios",
    needs=("log_probs", "old_log_probs"),
    extras=(),
    outputs=("ratios",),
    steps=RATIO_STEPS,
    axes=("sample",),
    grids={"kept": MOSTLY, "old_log_probs": LOG_PROBS, "shifts": SHIFTS},
    neutral={"kept": True},
)
POLICY_LOSS: Formula = replace(
    RATIOS,
    name="policy_loss",
    needs=(*RATIOS.needs, "advantages", "clip_range"),
    extras=("ratios", "mask"),
    outputs=("loss",),
    steps=RATIO_STEPS
    | {
        "gains": lambda ratios, clipped, advantages: np.minimum(ratios * advantages, clipped * advantages),
        "terms": lambda gains: -gains,
        # A term that is held by the clip is flat.
        "slopes": lambda gains, ratios, advantages: -advantages * (gains == ratios * advantages),
        "ratio_slopes": lambda ratios: ratios,
        "ratios_gradient": lambda weights, slopes: weights * slopes,
        "log_probs_gradient": lambda ratios_gradient, ratio_slopes: ratios_gradient * ratio_slopes,
        "all_pairs": _all_policy_pairs,
    },
    grids={**RATIOS.grids, "advantages": QUARTERS},
    scalars={"clip_range": CLIP_RANGES},
    differentiated=("log_probs", "ratios"),
    designed=_one_large("advantages"),
    variants=[],
)
CLIP_FRACTION = replace(
    POLICY_LOSS,
    name="clip_fraction",
    needs=(*RATIOS.needs, "clip_range"),
    extras=(*POLICY_LOSS.extras, "advantages"),
    outputs=("clip_fraction",),
    steps={
        **POLICY_LOSS.steps,
        "terms": lambda clipped, ratios: clipped != ratios,
        "clip_fraction": MEAN_STEPS["loss"],
    },
    differentiated=(),
    variants=[],
)
VALUE_LOSS = Formula(
    name="value_loss",
    needs=("values", "returns"),
    extras=("old_values", "clip_range", "mask"),
    outputs=("loss",),
    steps=MEAN_STEPS
    | {
        "old_values": lambda values, shifts: values - shifts,
        "clipped": lambda values, old_values, clip_range: np.clip(
            values, old_values - clip_range, old_values + clip_range
        ),
        "predictions": lambda values: values,
        "errors": lambda predictions, returns: predictions - returns,
        "terms": lambda errors: errors**2,
        "slopes": lambda errors, predictions, values: np.where(predictions == values, 2 * errors, 0),
        "values_gradient": lambda weights, slopes: weights * slopes,
        "all_pairs": _all_value_pairs,
    },
    axes=RATIOS.axes,
    grids={"kept": MOSTLY, "shifts": SHIFTS, "values": QUARTERS, "returns": QUARTERS},
    scalars=POLICY_LOSS.scalars,
    neutral=RATIOS.neutral,
    differentiated=("values",),
    designed=_one_large("returns"),
)


@fault(RATIOS, POLICY_LOSS, CLIP_FRACTION)
def ratio_inverted(ratios: Array) -> Changes:
    """The ratio is the old probability over the new one.

    Fix: ratio = exp(log_probs - old_log_probs). Check their order in the adapter too.
    """
    yield {"ratios": 1 / ratios, "ratio_slopes": -1 / ratios}


@fault(RATIOS, POLICY_LOSS)
def ratio_of_logs(log_probs: Array, old_log_probs: Array, log_ratios: Array) -> Changes:
    """The ratio is the difference or the quotient of the log-probabilities.

    Fix: ratio = exp(log_probs - old_log_probs).
    """
    yield {"ratios": log_ratios, "ratio_slopes": 1}
    yield {"ratios": log_probs / old_log_probs, "ratio_slopes": 1 / old_log_probs}


@convention(POLICY_LOSS)
def standardized_in_loss(advantages: Array, mask: Array) -> Changes:
    """The loss standardises its advantages first. As in Stable-Baselines3, CleanRL and purejaxrl."""
    for standardized in standardizings(advantages, mask):
        yield {"advantages": standardized}


@fault(POLICY_LOSS)
def normalise_one_sample(advantages: Array, mask: Array) -> Changes:
    """The advantages are standardised by n - 1 on the way, so one sample, or one valid token, becomes NaN.

    Fix: skip standardising when there is only one sample, or divide by n.
    """
    yield {"advantages": standardized_unguarded(advantages, mask)}


@fault(POLICY_LOSS)
def wrong_clipping(ratios: Array, clipped: Array, advantages: Array) -> Changes:
    """The objective is not the smaller of the clipped and the unclipped term: it is one of them, the larger
    of them, or the smaller ratio times the advantage.

    Fix: loss = -mean(min(ratio * A, clip(ratio, 1 - clip_range, 1 + clip_range) * A)).
    """
    yield {"gains": ratios * advantages}
    yield {"gains": clipped * advantages}
    yield {"gains": np.maximum(ratios * advantages, clipped * advantages)}
    yield {"gains": np.minimum(ratios, clipped) * advantages}


@convention(POLICY_LOSS)
def dual_clip(gains: Array, advantages: Array) -> Changes:
    """A negative advantage counts at most 3 times, however large the ratio (Ye et al. 2020)."""
    yield {"gains": np.maximum(gains, 3 * -np.abs(advantages))}


@convention(VALUE_LOSS)
def value_clip_maximum(values: Array, clipped: Array, returns: Array) -> Changes:
    """The loss is the larger of the clipped and the unclipped error. As in baselines, CleanRL, purejaxrl,
    rsl_rl, rl_games, ML-Agents, verl and TRL."""
    yield {"predictions": _by_error(np.argmax, values, clipped, returns)}


@convention(VALUE_LOSS)
def value_clip_only(clipped: Array) -> Changes:
    """Only the clipped prediction enters the loss. As in Stable-Baselines3 and skrl."""
    yield {"predictions": clipped}


@fault(VALUE_LOSS)
def value_clip_minimum(values: Array, clipped: Array, returns: Array) -> Changes:
    """The loss is the smaller of the clipped and the unclipped error, so a critic that moved the wrong way
    gets no gradient to bring it back.

    Fix: take the larger of the two, or do not clip.
    """
    yield {"predictions": _by_error(np.argmin, values, clipped, returns)}


def _by_error(pick: Callable[..., Any], values: Array, clipped: Array, returns: Array) -> Any:
    both = np.array([values, clipped])
    return np.choose(pick(np.abs(both - returns), axis=0), both)


@convention(VALUE_LOSS)
def smooth_l1(errors: Array, slopes: Array) -> Changes:
    """The error is squared and halved up to 1, and grows linearly beyond. As in TorchRL."""
    inner = np.clip(errors, -1, 1)
    yield {"terms": inner * (errors - inner / 2), "slopes": np.clip(slopes / 2, -1, 1)}


@fault(VALUE_LOSS)
def value_loss_clamped(terms: Array, slopes: Array, clip_range: float) -> Changes:
    """The squared error itself is capped, so the largest errors give the critic no gradient. RLlib keeps
    this knowingly, with a cap of 10.

    Fix: clip the prediction around the old value and take the larger error, or do not clip.
    """
    for cap in (clip_range, 1, 10, 100, 1000):
        capped = np.minimum(terms, cap)
        yield {"terms": capped, "slopes": np.where(capped == terms, slopes, 0)}


@fault(POLICY_LOSS, VALUE_LOSS)
def outer_product_broadcast(all_pairs: list[Array]) -> Changes:
    """An array of shape [B, 1] met one of shape [B], so every sample is paired with every sample's target.

    Fix: give both the same shape before they meet, and assert it.
    """
    terms, slopes = all_pairs
    yield {"terms": terms, "slopes": slopes}


@fault(CLIP_FRACTION)
def clip_fraction_metric(clipped: Array) -> Changes:
    """What is logged as the clip fraction is the clipped ratio itself.

    Fix: log mean(abs(ratio - 1) > clip_range).
    """
    yield {"terms": clipped}


@convention(CLIP_FRACTION)
def binding_clips_only(gains: Array, ratios: Array, advantages: Array) -> Changes:
    """A sample counts only if the clip changes its term, which depends on the advantage's sign."""
    yield {"terms": gains != ratios * advantages}


@fault(POLICY_LOSS, VALUE_LOSS, CLIP_FRACTION)
def padding_in_mean(mask: Array) -> Changes:
    """Padding is counted in the mean: zeroed but left in the denominator, or not masked at all.

    Fix: divide the masked sum by mask.sum().
    """
    yield {"weights": mask / mask.size}
    yield {"weights": 1 / mask.size}


@fault(POLICY_LOSS, VALUE_LOSS)
def loss_summed(weights: Array, mask: Array) -> Changes:
    """The terms are summed, so the size of a step depends on the size of the minibatch.

    Fix: take the mean. If the sum is meant, accept this by name.
    """
    yield {"weights": weights * mask.sum()}


@convention(VALUE_LOSS)
def half_squared_error(weights: Array) -> Changes:
    """The loss is halved before its coefficient, so a coefficient of 0.5 here is 0.25 in Stable-Baselines3.
    As in baselines, CleanRL, purejaxrl, Brax, rl_games, TRL and verl."""
    yield {"weights": weights / 2}


@fault(POLICY_LOSS)
def loss_sign(weights: Array) -> Changes:
    """This is the objective, not the loss: minimising it makes good actions less likely.

    Fix: negate it. If your optimiser maximises it, negate it in the adapter.
    """
    yield {"weights": -weights}


@fault(POLICY_LOSS, VALUE_LOSS)
def gradient_missing() -> Changes:
    """The value is right but no gradient flows from it.

    Fix: look for a detach, stop_gradient or no_grad between the network's output and the loss.
    """
    yield {"slopes": 0}
