"""The clipped surrogate (Schulman et al. 2017) and the value loss, on B samples.

A loss is a weighted sum of terms, and its gradient is the same weights times the terms' derivatives. The step
that holds those is called `slopes`.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.cases import MOSTLY, QUARTERS
from refppo.oracle.formula import Array, Case, Changes, Draw, Formula, convention, fault
from refppo.oracle.formulas import hazards
from refppo.oracle.formulas.advantages import (
    CLIP_BOUNDS,
    EPSILONS,
    LARGE,
    input_clipped,
    scaled,
    standardized_with_epsilon,
)
from refppo.oracle.formulas.statistics import EPSILON, standardized_unguarded, standardizings

CLIP_RANGES = (0.2, 0.1, 0.3)
# Most ratios lie near the clip range, on both sides of each bound, and some far outside it.
SHIFTS = [quarter / 8 for quarter in QUARTERS] + [quarter / 2 for quarter in QUARTERS[::4]]
LOG_PROBS = [quarter for quarter in QUARTERS if quarter <= -2]
HUBER_DELTAS = (0.01, 2, 10, 1000)
MOST_PAIRED = 1024  # samples, since a matrix of ratios takes memory quadratic in them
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


def _ratio_matrix(log_probs: Array, old_log_probs: Array, clip_range: float) -> Case:
    """Each new log-probability against every old one, which lie along a new last axis."""
    return {"log_ratios": log_probs[..., None] - old_log_probs.ravel(), "clip_range": clip_range}


def _all_policy_pairs(ratios: Array, clipped: Array, advantages: Array) -> Changes:
    # A term is linear in the advantage on each side of 0, so two means stand for all B * B pairs.
    means = [side(advantages, 0).mean() for side in (np.maximum, np.minimum)]
    cases = [{"ratios": ratios, "clipped": clipped, "advantages": mean} for mean in means]
    yield {step: np.add(*(POLICY_LOSS.compute(step, case) for case in cases)) for step in ("terms", "slopes")}


def _policy_matrices(advantages: Array, log_probs: Array, old_log_probs: Array, clip_range: float) -> Changes:
    for paired in (advantages.ravel(), advantages[..., None]):  # with the old ones, or with the new
        case = _ratio_matrix(log_probs, old_log_probs, clip_range) | {"advantages": paired, "weights": 1}
        terms, slopes = (POLICY_LOSS.compute(step, case) for step in ("terms", "log_probs_gradient"))
        yield {"terms": terms.mean(axis=-1), "slopes": slopes.mean(axis=-1), "ratio_slopes": 1}


def _fraction_matrices(log_probs: Array, old_log_probs: Array, clip_range: float) -> Changes:
    outside = CLIP_FRACTION.compute("terms", _ratio_matrix(log_probs, old_log_probs, clip_range))
    yield {"terms": outside.mean(axis=-1)}


def _all_value_pairs(values: Array, returns: Array) -> Changes:
    errors = values - returns.mean()
    yield {"terms": errors**2 + returns.var(), "slopes": 2 * errors}


def _one_large(name: str) -> Callable[[Draw], list[Case]]:
    """A case in which this input reaches 64, for code that caps it."""
    return lambda draw: [scaled(draw(4, 4), 16, name)]


def _extreme_ratios(draw: Draw) -> Iterator[Case]:
    case = draw(4, 4)
    yield scaled(case, LARGE, "advantages")
    # The log-probabilities of a long response or of many joints, whose exp is 0 even in float64.
    unlikely = case | {"old_log_probs": case["old_log_probs"] - 1000}
    yield unlikely | {"tolerance": 1e-3}
    for far in (-60, 60):  # good code differs beyond 88, where exp overflows in float32
        yield unlikely | {"shifts": np.full_like(case["shifts"], far)}


def _extreme_values(draw: Draw) -> Iterator[Case]:
    case = draw(4, 4)
    yield scaled(case, LARGE, "returns", "shifts")
    # Small errors between large numbers. In float32 their squares are off by hundreds.
    yield case | {name: case[name] + 2**16 for name in ("values", "returns")}


def _hide_clip_range(case: Case, asked: set[str]) -> tuple[Case, list[str]]:
    return case | {"sees_clip_range": "clip_range" in asked}, []


def _hide_value_clip_range(case: Case, asked: set[str]) -> tuple[Case, list[str]]:
    if "clip_range" not in asked:
        # Its own may be 0.5, and on the boundary frameworks disagree about the gradient.
        case = case | {"old_values": case["values"] - 1.01 * case["shifts"]}
    return _hide_clip_range(case, asked)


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
    needs=(*RATIOS.needs, "advantages"),
    extras=("clip_range", "ratios", "mask"),
    outputs=("loss",),
    steps=RATIO_STEPS
    | {
        "gains": lambda ratios, clipped, advantages: np.minimum(ratios * advantages, clipped * advantages),
        "terms": lambda gains: -gains,
        # A term that is held by the clip is flat.
        "slopes": lambda gains, ratios, advantages: -advantages * (gains == ratios * advantages),
        "ratio_slopes": lambda ratios: ratios,
        "unclamped": lambda: True,
        "ratios_gradient": lambda weights, slopes, unclamped: weights * slopes * unclamped,
        "log_probs_gradient": lambda ratios_gradient, ratio_slopes: ratios_gradient * ratio_slopes,
        "all_pairs": _all_policy_pairs,
        "matrices": _policy_matrices,
        "guard": lambda: EPSILON,
        "unbounded": lambda advantages: {"advantages": advantages},
        "sees_clip_range": lambda: True,
    },
    grids={**RATIOS.grids, "advantages": QUARTERS},
    scalars={"clip_range": CLIP_RANGES},
    differentiated=("log_probs", "ratios"),
    designed=_one_large("advantages"),
    extreme=_extreme_ratios,
    hard=hazards.extreme_padding("log_probs", "old_log_probs"),
    hide=_hide_clip_range,
    variants=[],
)
CLIP_FRACTION = replace(
    POLICY_LOSS,
    name="clip_fraction",
    needs=RATIOS.needs,
    extras=(*POLICY_LOSS.extras, "advantages"),
    outputs=("clip_fraction",),
    steps={
        **POLICY_LOSS.steps,
        "terms": lambda ratios, clip_range: np.abs(ratios - 1) > clip_range,
        "all_pairs": lambda: (),
        "matrices": _fraction_matrices,
        "clip_fraction": MEAN_STEPS["loss"],
    },
    differentiated=(),
    hard=RATIOS.hard,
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
        "radius": lambda clip_range: clip_range,
        "clipped": lambda values, old_values, radius: np.clip(
            values, old_values - radius, old_values + radius
        ),
        "predictions": lambda values: values,
        "errors": lambda predictions, returns: predictions - returns,
        "terms": lambda errors: errors**2,
        "slopes": lambda errors, predictions, values: np.where(predictions == values, 2 * errors, 0),
        "values_gradient": lambda weights, slopes: weights * slopes,
        "all_pairs": _all_value_pairs,
        "matrices": lambda: (),
        "unbounded": lambda returns: {"returns": returns},
        "sees_clip_range": lambda: False,  # the one at hand may be the policy's
    },
    axes=RATIOS.axes,
    grids={"kept": MOSTLY, "shifts": SHIFTS, "values": QUARTERS, "returns": QUARTERS},
    scalars=POLICY_LOSS.scalars,
    neutral=RATIOS.neutral,
    differentiated=("values",),
    designed=_one_large("returns"),
    extreme=_extreme_values,
    hard=hazards.extreme_padding("values", "returns"),
    hide=_hide_value_clip_range,
)
fault(POLICY_LOSS, VALUE_LOSS, input_bound=CLIP_BOUNDS)(input_clipped)
convention(POLICY_LOSS, std_epsilon=EPSILONS)(standardized_with_epsilon)


@convention(POLICY_LOSS, CLIP_FRACTION, clip_range=(0.01, 0.1, 0.2, 0.9))
def own_clip_range(sees_clip_range: bool, clip_range: float) -> Changes:
    """The function takes no clip range, and uses a hard-coded one."""
    if not sees_clip_range:
        yield {"clip_range": clip_range}


@convention(VALUE_LOSS, value_clip_range=(0.01, 0.2, 1, 2, 5, 10, 100, 1000))
def own_value_clip_range(sees_clip_range: bool, value_clip_range: float) -> Changes:
    """The values are clipped with a range of their own. It is in the units of the returns, so it need not
    be the policy's."""
    if not sees_clip_range:
        yield {"radius": value_clip_range}


@fault(POLICY_LOSS, CLIP_FRACTION, VALUE_LOSS, clip_range_used=(0.01, 0.2, 10))
def clip_range_ignored(sees_clip_range: bool, clip_range_used: float) -> Changes:
    """The results match a different clip range from the one that was passed in.

    Fix: pass the configured value all the way down; look for a hard-coded number, or a default that is never
    overridden.
    """
    if sees_clip_range:
        yield {"clip_range": clip_range_used}


@fault(RATIOS, POLICY_LOSS, CLIP_FRACTION)
def ratio_underflows(log_probs: Array, old_log_probs: Array) -> Changes:
    """The ratio is a quotient of probabilities. Below a log-probability of -104, as with many joints or a
    long response, both are 0 in float32, so the ratio is NaN, or 0 if an epsilon guards the division.

    Fix: ratio = exp(log_probs - old_log_probs).
    """
    new, old = np.exp([log_probs, old_log_probs], dtype=np.float32)
    yield {"ratios": new / old}
    yield {"ratios": new / (old + EPSILON)}


@convention(POLICY_LOSS, log_ratio_bound=(3, 10, 20, 59))
def log_ratio_clamped(log_ratios: Array, log_ratio_bound: float) -> Changes:
    """The log-ratio is clamped far outside the clip range, so that exp cannot overflow. As in verl."""
    clamped = np.clip(log_ratios, -log_ratio_bound, log_ratio_bound)
    yield {"ratios": np.exp(clamped), "unclamped": clamped == log_ratios}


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
def standardized_in_loss(advantages: Array, mask: Array, guard: float) -> Changes:
    """The loss standardises its advantages first. As in Stable-Baselines3, CleanRL and purejaxrl."""
    for standardized in standardizings(advantages, mask, guard):
        yield {"advantages": standardized}


@fault(POLICY_LOSS)
def normalise_one_sample(advantages: Array, mask: Array, guard: float) -> Changes:
    """The function standardises the advantages with a variance that divides by n - 1, so a batch with one
    sample, or one valid token, gives NaN.

    Fix: skip standardising when there is only one sample, or divide by n.
    """
    yield {"advantages": standardized_unguarded(advantages, mask, guard)}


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


@convention(POLICY_LOSS, dual_clip=(1.1, 3, 10, 100))
def dual_clip(gains: Array, advantages: Array, dual_clip: float) -> Changes:
    """Where the advantage is negative, the ratio is also capped from above, so a very large ratio cannot
    dominate the loss. Ye et al. 2020 use a cap of 3."""
    yield {"gains": np.maximum(gains, -dual_clip * np.abs(advantages))}


@fault(POLICY_LOSS)
def clip_wrong_in_gradient(advantages: Array, ratios: Array, clipped: Array) -> Changes:
    """The loss has the right value, but the clip acts wrongly on its gradient. Either every sample gets a
    gradient, or none outside the clip range does, or none inside it does.

    Fix: a sample's gradient must be 0 exactly where the clipped term is the smaller one.
    """
    yield {"slopes": -advantages}
    yield {"slopes": -advantages * (ratios == clipped)}
    yield {"slopes": -advantages * (ratios * advantages < clipped * advantages)}


@fault(POLICY_LOSS)
def ratio_missing_in_gradient() -> Changes:
    """The gradient in a log-probability lacks the ratio as a factor, as if the policy had not moved.

    Fix: the derivative of exp(log_prob - old_log_prob) is the ratio itself, so multiply by it.
    """
    yield {"ratio_slopes": 1}


@convention(VALUE_LOSS)
def value_clip_maximum(values: Array, clipped: Array, returns: Array) -> Changes:
    """The loss is the larger of the clipped and the unclipped error. As in baselines, CleanRL, purejaxrl,
    rsl_rl, rl_games, ML-Agents, verl, OpenRLHF and torchtune."""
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
    yield _huber(errors, slopes, 1)


@convention(VALUE_LOSS, huber_delta=HUBER_DELTAS)
def huber(errors: Array, slopes: Array, huber_delta: float) -> Changes:
    """The error is squared and halved up to a delta, and grows linearly beyond, as in torch's huber_loss."""
    yield _huber(errors, slopes, huber_delta)


@convention(VALUE_LOSS, huber_delta=HUBER_DELTAS)
def huber_over_delta(errors: Array, slopes: Array, huber_delta: float) -> Changes:
    """The Huber loss is divided by its delta, as in torch's smooth_l1_loss, which calls that beta."""
    yield {step: numbers / huber_delta for step, numbers in _huber(errors, slopes, huber_delta).items()}


def _huber(errors: Array, slopes: Array, delta: float) -> Case:
    inner = np.clip(errors, -delta, delta)
    return {"terms": inner * (errors - inner / 2), "slopes": np.clip(slopes / 2, -delta, delta)}


@fault(VALUE_LOSS, value_loss_cap=(0.01, 1, 10, 100, 1000, 1e6))
def value_loss_clamped(terms: Array, slopes: Array, value_loss_cap: float) -> Changes:
    """The squared error itself is capped, so the largest errors give the critic no gradient. RLlib does this
    on purpose, with a cap of 10.

    Fix: clip the prediction around the old value and take the larger error, or do not clip.
    """
    capped = np.minimum(terms, value_loss_cap)
    yield {"terms": capped, "slopes": np.where(capped == terms, slopes, 0)}


@fault(VALUE_LOSS)
def _clamped_at_clip_range(terms: Array, slopes: Array, clip_range: float) -> Changes:
    """The squared error itself is capped at the clip range, so larger errors give the critic no gradient.

    Fix: clip the prediction around the old value and take the larger error, or do not clip.
    """
    yield from value_loss_clamped(terms, slopes, clip_range)


_clamped_at_clip_range.__name__ = value_loss_clamped.__name__  # the same fault, with no number to fit


@fault(POLICY_LOSS, VALUE_LOSS, CLIP_FRACTION)
def outer_product_broadcast(all_pairs: Changes, matrices: Changes, mask: Array) -> Changes:
    """An array of shape [B, 1] was broadcast against one of shape [B], so every sample is paired with every
    other sample.

    Fix: give both the same shape before you combine them, and assert it.
    """
    yield from all_pairs
    if mask.size <= MOST_PAIRED:
        yield from matrices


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

    Fix: take the mean. If the sum is intended, pass this fault's name to accept.
    """
    yield {"weights": weights * mask.sum()}


@convention(VALUE_LOSS)
def half_squared_error(weights: Array) -> Changes:
    """The loss is halved before its coefficient, so a coefficient of 0.5 here is 0.25 in Stable-Baselines3.
    As in baselines, CleanRL, purejaxrl, Brax, rl_games, verl, OpenRLHF and torchtune."""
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


hazards.add_padding_variants(POLICY_LOSS, VALUE_LOSS)
