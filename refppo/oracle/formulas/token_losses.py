"""The policy loss of B responses of T tokens: an objective for each token, an aggregation, and a KL penalty.

The definition is PPO's clipped surrogate under the token mean. Its steps have the names of those in
losses.py, and `backward` takes a gradient in the ratios' logs to one in the tokens' log-probabilities.
"""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from refppo.oracle.cases import MOSTLY, QUARTERS, SELDOM
from refppo.oracle.formula import Array, Case, Changes, Draw, Formula, convention, fault, setting
from refppo.oracle.formulas import aggregation, hazards, losses, penalties, sampled
from refppo.oracle.formulas.advantages import CLIP_BOUNDS, input_clipped, scaled
from refppo.oracle.formulas.aggregation import on_splitting, pooled
from refppo.oracle.formulas.literals import add_ignored
from refppo.oracle.formulas.statistics import EPSILON

NAME = "token_loss"
USUAL_CLIP = 0.2
HIGHER = 0.08  # by how much clip_high exceeds clip_low, as with DAPO's 0.2 and 0.28
# Their ratios, from 0.064 to 15.6, reach beyond every bound that may be fitted.
SHIFTS = np.array([0.0625, 0.5, 1.25, 2.75])
OWN_HIGHS = (1e-4, 4e-4, 0.1, 0.28, 4, 9)
DUAL_CLIPS = (1.5, 3, 10)
FAR = 30
MICRO_BATCH_SIZE = 3
NO_OLD_POLICY = "The ratio and its clipping: with no old_log_probs, every ratio is 1."


@convention(NAME)
def ppo() -> None:
    """The objective is PPO's, which GRPO shares: each token's ratio is clipped to the same range below and
    above 1."""


@convention(NAME)
def dapo() -> None:
    """The objective is PPO's, with one clip range below 1 and another above. As in DAPO (Yu et al. 2025)."""


def _advantages(scores: Array, segment_ids: Array, starts: Array, mask: Array, varies: bool) -> Array:
    """One for each response, unless the case varies them. A response with no token has none."""
    return scores if varies else scores[starts][segment_ids] * mask.any(axis=1, keepdims=True)


def _bound(asked: Collection[str], name: str, given: float, clip_range: float) -> float:
    return given if name in asked else clip_range if "clip_range" in asked else USUAL_CLIP


def _designed(draw: Draw) -> Iterator[Case]:
    def plain(rows: int, sign: int, shifts: Any, stage: int) -> Case:
        """One advantage, of this sign, and one ratio in each response. There is no KL penalty."""
        case = draw(rows, 4)
        zeros = np.zeros((rows, 4))
        scores = sign * (np.abs(case["scores"]) + 0.25)
        return case | {
            "scores": scores,
            "shifts": zeros + shifts,
            "drifts": zeros,
            "splits": zeros != 0,
            "kl_coef": 0,
            "stage": stage,
        }

    # Where every ratio is 1, nothing is clipped, and the loss shows the aggregation.
    for rows in (4, 4, 1):
        yield plain(rows, 1, 0, -6)
    yield plain(4, -1, 0, -5)  # SAPO's second temperature
    for sign in (-1, 1):
        yield plain(4, sign, -SHIFTS[:, None], -4)  # the lower bound
    yield plain(4, 1, SHIFTS[:, None], -3)  # the upper bound
    yield plain(4, -1, SHIFTS[:, None], -2)  # the dual clip
    for _ in range(2):
        yield draw(4, 4) | {"scores": np.zeros((4, 4)), "stage": -1}  # the KL penalty alone


def _hard(draw: Draw) -> Iterator[Case]:
    for _ in range(2):
        yield draw(4, 4) | {"is_varied": True, "stage": 1}
    yield scaled(draw(4, 4), 16, "scores") | {"stage": 2}
    unlikely = {"old_log_probs": np.full((4, 1), -128.0)}  # their exp() is 0 in float32
    yield draw(4, 1) | unlikely | {"stage": 3}
    for sign in (-1, 1):  # with one token in a response, so that no sum of them overflows
        far_apart = {"shifts": np.full((4, 1), sign * FAR), "scores": -sign * SHIFTS[:, None]}
        yield draw(4, 1) | unlikely | far_apart | {"stage": 4}
    yield draw(4, 1) | {"drifts": np.array([[-4], [-3], [-2.5], [4]]), "stage": 5}
    yield from hazards.extreme_padding("log_probs", "old_log_probs", "ref_log_probs")(draw)
    yield hazards.empty_response(draw)


def _hide(case: Case, asked: set[str]) -> tuple[Case, list[str]]:
    case, _ = aggregation.hide(case, asked)
    if "ref_log_probs" not in asked:
        case = case | {"kl_coef": 0}
    elif "kl_coef" not in asked:
        case = case | {"kl_coef": 1}
    if "old_log_probs" in asked:
        return case, []
    return case | {"shifts": np.zeros_like(case["shifts"])}, [NO_OLD_POLICY]


def _aggregated(result: Any, case: Case) -> Any:
    shape = np.shape(result[0] if isinstance(result, tuple) else result)
    if shape not in [(), (1,), case["kept"].shape[:1]]:
        raise ValueError(
            "the loss has a number for each token: aggregate them as your trainer does, in a lambda"
        )
    return result


def _followed(
    objective: Any, cap: float, aggregation: Any, penalty: Any, asked: Collection[str]
) -> list[Any]:
    names = [objective, cap < np.inf and dual_clip, aggregation, "ref_log_probs" in asked and penalty]
    return [each for each in names if each]


STEPS: dict[str, Callable[..., Any]] = {
    **aggregation.STEPS,
    **{name: losses.POLICY_LOSS.steps[name] for name in ("log_probs", "log_ratios", "gains", "ratio_slopes")},
    "is_relative": lambda: True,  # Dr. GRPO divides by thousands
    "is_valid": lambda log_probs: log_probs.max() <= 0,
    "is_varied": lambda: False,
    "varies": lambda is_varied, asked: is_varied and "response_advantages" not in asked,
    "advantages": _advantages,
    "response_advantages": lambda advantages: advantages[:, 0],
    "guard": lambda: EPSILON,
    "unbounded": lambda advantages: {"advantages": advantages},
    "micro_batch_size": lambda: MICRO_BATCH_SIZE,
    "batch_masks": lambda mask, asked: (
        np.split(mask, range(MICRO_BATCH_SIZE, len(mask), MICRO_BATCH_SIZE))
        if "micro_batch_size" in asked
        else [mask]
    ),
    "clip_low": lambda clip_range: clip_range,
    "clip_high": lambda clip_range: clip_range + HIGHER,
    "low": lambda asked, clip_low, clip_range: _bound(asked, "clip_low", clip_low, clip_range),
    "high": lambda asked, clip_high, clip_range: _bound(asked, "clip_high", clip_high, clip_range),
    "cap": lambda asked, dual_clip: dual_clip if "dual_clip" in asked else np.inf,
    "ratios": lambda log_ratios: np.exp(log_ratios),
    "clipped": lambda ratios, low, high: ratios.clip(1 - low, 1 + high),
    "capped": lambda gains, advantages, cap: np.where(
        advantages < 0, np.maximum(gains, cap * advantages), gains
    ),
    "terms": lambda capped: -capped,
    "slopes": lambda capped, ratios, advantages: -advantages * (capped == ratios * advantages),
    "negative_temperature": lambda: 1.05,  # SAPO's
    "backward": lambda: np.asarray,
    "unclamped": lambda: True,
    "ref_log_probs": lambda log_probs, drifts: log_probs - drifts,
    "kl_coef": lambda: 0.25,
    "importances": lambda shifts: np.exp(shifts),
    "estimates": lambda drifts: penalties.k3(drifts),
    "derivatives": lambda drifts: -np.expm1(-drifts),
    "kl_weights": lambda weights: weights,
    "loss": lambda weights, terms, kl_coef, kl_weights, estimates: (
        weights * terms + kl_coef * kl_weights * estimates
    ).sum(),
    "policy_gradient": lambda backward, weights, slopes, ratio_slopes: backward(
        weights * slopes * ratio_slopes
    ),
    "log_probs_gradient": lambda policy_gradient, unclamped, kl_coef, kl_weights, derivatives: (
        policy_gradient * unclamped + kl_coef * kl_weights * derivatives
    ),
    "objective": lambda low, high: ppo if low == high else dapo,
    "penalty": lambda: penalties.kl_k3,
    "followed": _followed,
    "remarks": lambda aggregation, asked: [on_splitting(aggregation, asked)],
}
TOKEN_LOSS = Formula(
    name=NAME,
    needs=("log_probs", "advantages", "mask"),
    extras=(
        *("old_log_probs", "response_advantages", "clip_range", "clip_low", "clip_high", "dual_clip"),
        *("ref_log_probs", "kl_coef", *aggregation.INPUTS, "micro_batch_size"),
    ),
    outputs=("loss",),
    steps=STEPS,
    axes=("response", "token"),
    grids={
        "splits": SELDOM,
        "kept": MOSTLY,
        "drifts": losses.SHIFTS,
        "old_log_probs": [each - 1 for each in losses.LOG_PROBS],
        "shifts": losses.SHIFTS,
        "scores": QUARTERS,
    },
    scalars={"dual_clip": (3.0, 2.0), **aggregation.SCALARS, "clip_range": losses.CLIP_RANGES},
    differentiated=("log_probs",),
    tolerance=2e-4,  # wide enough for a guard of 1e-4 on the number of tokens
    designed=_designed,
    hard=_hard,
    has_vectors=False,
    hide=_hide,
    read=_aggregated,
)


convention(NAME)(aggregation.token_mean)
convention(NAME)(aggregation.local_token_mean)
aggregation.add_variants(TOKEN_LOSS)


@setting(TOKEN_LOSS)
def one_advantage_per_response(advantages: Array, mask: Array, responses: Array, lengths: Array) -> Changes:
    """It reads one advantage for each response, so it does not suit advantages that differ by token."""
    yield {"advantages": np.broadcast_to(advantages[:, :1], mask.shape)}
    yield {"advantages": pooled(mask * advantages, responses) / lengths}


fault(TOKEN_LOSS, input_bound=CLIP_BOUNDS)(input_clipped)
convention(TOKEN_LOSS)(losses.standardized_in_loss)
fault(TOKEN_LOSS)(losses.normalise_one_sample)


@setting(TOKEN_LOSS, clip_low=(1e-4, 3e-4, 0.1, 0.9))
def own_clip_low(clip_low: float, asked: Collection[str]) -> Changes:
    if "clip_range" not in asked:
        yield {"low": clip_low}


@setting(TOKEN_LOSS, clip_high=OWN_HIGHS)
def own_clip_high(clip_high: float, asked: Collection[str]) -> Changes:
    if "clip_range" not in asked:
        yield {"high": clip_high}


@fault(TOKEN_LOSS, clip_range_used=(0.01, USUAL_CLIP, 0.28, 10))
def clip_range_ignored(asked: Collection[str], objective: Any, clip_range_used: float) -> Changes:
    """The results match a different clip range from the one that was passed in.

    Fix: pass the configured value all the way down; look for a hard-coded number, or a default that is never
    overridden.
    """
    if "clip_range" in asked or "clip_low" in asked:
        yield {"low": clip_range_used, "high": clip_range_used, "objective": objective}
        yield {"low": clip_range_used, "objective": objective}
        yield {"high": clip_range_used, "objective": objective}


add_ignored(TOKEN_LOSS, "clip_high", "high", OWN_HIGHS)


@fault(TOKEN_LOSS)
def clip_bounds_mixed_up(low: float, high: float, objective: Any, asked: Collection[str]) -> Changes:
    """One of the two clip ranges is used on both sides, or they are swapped.

    Fix: clip the ratio to [1 - clip_low, 1 + clip_high].
    """
    for below, above in ((low, low), (high, high), (high, low)) if "clip_high" in asked else ():
        yield {"low": below, "high": above, "objective": objective}


@convention(TOKEN_LOSS, dual_clip=DUAL_CLIPS)
def dual_clip(dual_clip: float) -> Changes:
    """Where the advantage is negative, the ratio is also capped from above, so a very large ratio cannot
    dominate the loss. verl always does this, with 3 by default. TRL's delta has the same effect."""
    yield {"cap": dual_clip}


add_ignored(TOKEN_LOSS, "dual_clip", "cap", DUAL_CLIPS)


@fault(TOKEN_LOSS)
def dual_clip_ignored() -> Changes:
    """The function takes a dual clip, but it has no effect.

    Fix: pass it all the way down, and for a negative advantage A use min(loss, -dual_clip * A).
    """
    yield {"cap": np.inf}


@convention(TOKEN_LOSS, log_ratio_bound=(3, 10, 20, FAR - 1))
def log_ratio_clamped(log_ratios: Array, log_ratio_bound: float) -> Changes:
    """The log-ratio is clamped far outside the clip range, on both sides or from above, so that exp cannot
    overflow. As in verl and OpenRLHF."""
    for low in (-log_ratio_bound, None):
        clamped = log_ratios.clip(low, log_ratio_bound)
        yield {"log_ratios": clamped, "unclamped": clamped == log_ratios}


def _shared_ratio(log_ratios: Array, shares: Array | float, responses: Array) -> Case:
    """One ratio for each response, whose log is a weighted sum of its tokens'."""
    return {
        "ratios": np.exp(pooled(shares * log_ratios, responses)),
        "backward": lambda gradient: shares * pooled(gradient, responses),
    }


@convention(TOKEN_LOSS)
def gspo(log_ratios: Array, mask: Array, lengths: Array, responses: Array) -> Changes:
    """The objective is GSPO's (Zheng et al. 2025): a response has one ratio, the geometric mean of its
    tokens'. In the form GSPO-token, as in verl, each token's gradient uses its own advantage."""
    shared = _shared_ratio(log_ratios, mask / lengths, responses) | {"objective": gspo}
    yield shared
    yield shared | {"backward": np.asarray}


@convention(TOKEN_LOSS)
def sequence_ratio(log_ratios: Array, mask: Array, responses: Array) -> Changes:
    """A response has one ratio, the product of its tokens', as in TRL's RLOO. That is not GRPO, which
    clips each token's ratio: a long response leaves the clip range at once."""
    yield _shared_ratio(log_ratios, mask, responses) | {"objective": sequence_ratio}


@fault(TOKEN_LOSS)
def padding_in_ratio(log_ratios: Array, mask: Array, responses: Array) -> Changes:
    """A response's ratio is GSPO's geometric mean, but the mean counts the padding.

    Fix: divide the masked sum of the log-ratios by the response's own length.
    """
    width = mask.shape[1]
    for shares in (mask / width, 1 / width):
        yield _shared_ratio(log_ratios, shares, responses) | {"objective": gspo}


@fault(TOKEN_LOSS)
def old_log_probs_ignored(log_ratios: Array) -> Changes:
    """Every ratio is 1, as if the old log-probabilities were the current ones, so nothing is ever clipped.

    Fix: keep the log-probabilities from before the first gradient step, and use those.
    """
    yield {"ratios": np.ones_like(log_ratios)}


fault(TOKEN_LOSS)(losses.ratio_underflows)
fault(TOKEN_LOSS)(losses.ratio_inverted)
fault(TOKEN_LOSS)(losses.ratio_of_logs)
fault(TOKEN_LOSS)(losses.wrong_clipping)


def _reinforced(weights: Any, advantages: Array, log_probs: Array, objective: Any) -> Case:
    """The terms -weight * A * log p, with no gradient through the weight."""
    slopes = -weights * advantages
    return {
        "terms": slopes * log_probs,
        "slopes": slopes,
        "ratio_slopes": 1,
        "cap": np.inf,
        "objective": objective,
    }


@convention(TOKEN_LOSS)
def reinforce(advantages: Array, log_probs: Array) -> Changes:
    """The objective is the advantage times the log-probability, with no ratio. That is right only for the
    first gradient step on a batch."""
    yield _reinforced(1, advantages, log_probs, reinforce)


@convention(TOKEN_LOSS)
def cispo(ratios: Array, clipped: Array, high: float, advantages: Array, log_probs: Array) -> Changes:
    """The objective is CISPO's (MiniMax 2025): the advantage times the log-probability, weighted by a ratio
    that is clipped, on both sides or from above, and detached. So every token keeps a gradient."""
    for weights in (clipped, np.minimum(ratios, 1 + high)):
        yield _reinforced(weights, advantages, log_probs, cispo)


@convention(TOKEN_LOSS)
def cispo_absolute_cap(ratios: Array, high: float, advantages: Array, log_probs: Array) -> Changes:
    """The objective is CISPO's, with the ratio capped at clip_high itself and not at 1 + clip_high. As in
    TRL, which therefore needs a value above 1 there."""
    yield _reinforced(np.minimum(ratios, high), advantages, log_probs, cispo_absolute_cap)


@fault(TOKEN_LOSS)
def weight_not_detached(
    ratios: Array, clipped: Array, high: float, advantages: Array, log_probs: Array
) -> Changes:
    """The loss is a clipped ratio times the advantage times the log-probability, as in CISPO, but the
    gradient flows through the ratio too.

    Fix: detach the clipped ratio.
    """
    for weights in (clipped, np.minimum(ratios, 1 + high)):
        through_ratio = 1 + log_probs * (weights == ratios)
        yield _reinforced(weights, advantages, log_probs, cispo) | {"ratio_slopes": through_ratio}


@setting(TOKEN_LOSS, negative_temperature=(0.1, 1, 10))
def own_negative_temperature(negative_temperature: float) -> Changes:
    yield {"negative_temperature": negative_temperature}


@convention(TOKEN_LOSS, temperature=(0.1, 1, 10))
def sapo(ratios: Array, advantages: Array, negative_temperature: float, temperature: float) -> Changes:
    """The objective is SAPO's (Gao et al. 2025): a sigmoid of the ratio takes the place of the clip, with one
    temperature for positive advantages and another for negative ones."""
    temperatures = np.where(np.signbit(advantages), negative_temperature, temperature)
    gates = 1 / (1 + np.exp(temperatures * (1 - ratios)))
    slopes = -4 * gates * (1 - gates) * advantages
    yield {
        "terms": -4 / temperatures * gates * advantages,
        "slopes": slopes,
        "cap": np.inf,
        "objective": sapo,
    }


fault(TOKEN_LOSS)(losses.loss_sign)
fault(TOKEN_LOSS)(losses.gradient_missing)


setting(TOKEN_LOSS, kl_coef=penalties.COEFFICIENTS)(penalties.own_kl_coef)
add_ignored(TOKEN_LOSS, "kl_coef", "kl_coef", penalties.COEFFICIENTS)
convention(NAME)(penalties.kl_k3)
for form in (penalties.kl_k2, penalties.kl_abs, penalties.kl_straight_through):
    convention(TOKEN_LOSS)(form)
convention(TOKEN_LOSS)(penalties.kl_weighted_k3)
convention(TOKEN_LOSS)(penalties.kl_weighted_k1)
fault(TOKEN_LOSS)(penalties.kl_estimator_as_loss)
convention(TOKEN_LOSS, max_kl=penalties.CAPS)(sampled.kl_capped)


@convention(TOKEN_LOSS)
def kl_averaged_apart(mask: Array, lengths: Array, token_count: Any, response_count: Any) -> Changes:
    """The KL penalty is averaged over tokens or over responses, whereas the objective is aggregated in
    another way."""
    yield {"kl_weights": mask / token_count}
    yield {"kl_weights": mask / lengths / response_count}


@fault(TOKEN_LOSS)
def padding_in_kl(mask: Array) -> Changes:
    """The KL penalty is averaged over the padding too.

    Fix: average it as you do the objective.
    """
    yield {"kl_weights": mask / mask.size}
    yield {"kl_weights": 1 / mask.size}


@fault(TOKEN_LOSS)
def kl_reversed_estimate(drifts: Array) -> Changes:
    """The penalty is k3 with the policy and the reference swapped. On samples from the policy, that is not an
    estimate of either KL.

    Fix: with d = ref_log_probs - log_probs, use exp(d) - d - 1.
    """
    yield {"estimates": penalties.k3(-drifts), "derivatives": np.expm1(drifts)}


@fault(TOKEN_LOSS)
def kl_sign(kl_weights: Array) -> Changes:
    """The KL has the wrong sign, so a penalty rewards drifting away.

    Fix: add kl_coef * KL to the loss.
    """
    yield {"kl_weights": -kl_weights}


@fault(TOKEN_LOSS)
def kl_without_effect() -> Changes:
    """The KL penalty is left out of the loss, or no gradient flows from it.

    Fix: add kl_coef * KL to the loss, and compute it from log-probabilities that are not detached.
    """
    yield {"kl_weights": 0}
    yield {"derivatives": 0}


# Real log-probabilities are seldom NaN or infinite, unlike the terms that other checks are handed.
setting(TOKEN_LOSS)(hazards.masked_nonfinite)
convention(TOKEN_LOSS)(hazards.masked_overflow)
fault(TOKEN_LOSS)(hazards.masked_numbers_leak)
convention(TOKEN_LOSS)(hazards.empty_response_nan)
