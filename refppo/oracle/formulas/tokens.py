"""PPO for language models: B responses of T tokens. The mask is 0 on prompts, tool output and padding."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from refppo.oracle.cases import MOSTLY, QUARTERS, SELDOM
from refppo.oracle.formula import Array, Case, Changes, Draw, Formula, convention, fault
from refppo.oracle.formulas import aggregation, hazards, losses
from refppo.oracle.formulas.advantages import (
    CLIP_BOUNDS,
    EPSILONS,
    GAE,
    LARGE,
    USUAL,
    input_clipped,
    scaled,
    shifted,
    standardized_with_epsilon,
)
from refppo.oracle.formulas.statistics import split, standardizings
from refppo.oracle.scan import discounted_sum


def row_gae(rewards: Array, values: Array, goes_on: Array, gamma: float, gae_lambda: float) -> Array:
    """GAE along each row, ending before each position where `goes_on` is False and at the row's end.

    >>> row_gae(np.array([[0, 1]]), np.array([[0, 0]]), np.array([[True, True]]), 1, 0.5).tolist()
    [[0.5, 1.0]]
    """
    ends = ~shifted(goes_on.T, False)
    deltas = rewards.T + gamma * np.where(ends, 0, np.roll(values.T, -1, axis=0)) - values.T
    return discounted_sum(deltas, ends, gamma * gae_lambda).T


def _valid_gae(rewards: Array, values: Array, mask: Array, gamma: float, gae_lambda: float) -> Any:
    # Pack each row's valid tokens to the left, and put the results back where they came from.
    packed = np.arange(mask.shape[1]) < mask.sum(axis=1, keepdims=True)
    packed_rewards, packed_values, advantages = np.zeros((3, *mask.shape))
    packed_rewards[packed], packed_values[packed] = rewards[mask], values[mask]
    advantages[mask] = row_gae(packed_rewards, packed_values, packed, gamma, gae_lambda)[packed]
    return advantages


def _gae_hazards(draw: Draw) -> Iterator[Case]:
    # A KL penalty, say, that was put on the tokens of a tool's output.
    rewarded = hazards.hazard(draw, hazards.REWARD_STAGE) | {"padding": {"rewards": -0.5}}
    for case in (rewarded, *hazards.extreme_padding("values")(draw), hazards.empty_response(draw)):
        yield case | USUAL  # with a gamma or a lambda of 0, nothing would reach the earlier tokens


TOKEN_GAE = Formula(
    name="token_gae",
    needs=("rewards", "mask", "gamma"),
    extras=("values", "gae_lambda"),
    outputs=GAE.outputs,
    steps={
        "has_empty": aggregation.STEPS["has_empty"],
        "mask": aggregation.STEPS["mask"],
        "judged": lambda mask: mask,
        "rewards": lambda mask, scores: np.where(mask, scores, 0),
        "traces": _valid_gae,
        "advantages": GAE.steps["advantages"],
        "returns": GAE.steps["returns"],
        "guard": GAE.steps["guard"],
        "unbounded": GAE.steps["unbounded"],
    },
    axes=("response", "token"),
    grids={"kept": MOSTLY, "values": QUARTERS, "scores": QUARTERS},
    scalars=GAE.scalars,
    neutral={"values": 0, "gae_lambda": 1},
    designed=lambda draw: [draw(16, 8)],
    extreme=lambda draw: [scaled(draw(4, 4), LARGE, "scores", "values")],
    hard=_gae_hazards,
)
fault(TOKEN_GAE, input_bound=CLIP_BOUNDS)(input_clipped)
convention(TOKEN_GAE, std_epsilon=EPSILONS)(standardized_with_epsilon)


@fault(TOKEN_GAE)
def mask_as_terminal(rewards: Array, values: Array, mask: Array, gamma: float, gae_lambda: float) -> Changes:
    """Masked tokens within a response are treated as its end, so earlier turns lose the reward.

    Fix: at a masked token, carry the next value and the running advantage through unchanged.
    """
    yield {"traces": row_gae(rewards, values, mask, gamma, gae_lambda)}


@fault(TOKEN_GAE)
def gap_discounted(rewards: Array, values: Array, mask: Array, gamma: float, gae_lambda: float) -> Changes:
    """Masked tokens within a response count as steps of value 0, so credit fades across them. If your masks
    never have gaps, pass this fault's name to accept.

    Fix: at a masked token, carry the next value and the running advantage through unchanged.
    """
    yield {"traces": row_gae(rewards, np.where(mask, values, 0), np.ones_like(mask), gamma, gae_lambda)}


@fault(TOKEN_GAE)
def masked_value_leaks(
    rewards: Array, values: Array, mask: Array, gamma: float, gae_lambda: float
) -> Changes:
    """The critic's outputs at masked positions feed into the advantages of real tokens.

    Fix: at a masked token, carry the next value and the running advantage through unchanged.
    """
    yield {"traces": row_gae(rewards, values, np.ones_like(mask), gamma, gae_lambda)}


@convention(TOKEN_GAE)
def whitened_advantages(advantages: Array, mask: Array, guard: float) -> Changes:
    """The advantages come out standardised over the valid tokens. As in verl and torchtune."""
    for standardized in standardizings(advantages, mask, guard):
        yield {"advantages": standardized}


fault(TOKEN_GAE)(losses.normalise_one_sample)


@convention(TOKEN_GAE)
def mean_kept(advantages: Array, traces: Array, mask: Array) -> Changes:
    """The advantages' mean is added back after they are standardised. As in torchtune."""
    yield {"advantages": advantages + traces[mask].mean()}


@fault(TOKEN_GAE)
def masked_reward_counted(answered: Case, padding: Case) -> Changes:
    """A reward at a masked position, such as the KL penalty of a tool's output, enters the advantages of
    real tokens.

    Fix: at a masked token, carry the running advantage through unchanged, or mask the rewards.
    """
    if "rewards" in padding:
        yield answered


hazards.add_padding_variants(TOKEN_GAE)
convention(TOKEN_GAE)(hazards.empty_response_nan)


def _all_masked_pairs(mask: Array) -> Changes:
    """Every value meets every flag, and the sum is divided by the flags that are set, or by all the pairs."""
    for divisor in (mask.sum(), mask.size**2):
        yield {"weights": np.full(mask.shape, mask.sum() / divisor)}


def _hard_means(draw: Draw) -> Iterator[Case]:
    # Divided by a long constant length, any answer would be within a tolerance that goes by the inputs.
    relative = [draw(*shape) | {"is_relative": True} for shape in ((1, 4), (4, 4), (16, 8))]
    for case in relative:  # the aggregation alone, with no packed row and no micro-batch
        yield case | {"splits": np.zeros_like(case["splits"]), "stage": -2}
    yield relative[-1] | {"stage": -1}
    yield from hazards.extreme_padding("values")(draw)
    yield hazards.empty_response(draw)


MASKED_MEAN = Formula(
    name="masked_mean",
    needs=("values", "mask"),
    extras=("batches", "batch_masks", *aggregation.INPUTS),
    outputs=("loss",),
    steps=losses.MEAN_STEPS
    | aggregation.STEPS
    | {
        "terms": lambda values: values,
        "batches": lambda values, splits: split(values, splits),
        "batch_masks": lambda mask, splits, asked: split(mask, splits) if "batches" in asked else [mask],
        "values_gradient": lambda weights: weights,
        "all_pairs": _all_masked_pairs,
        "matrices": lambda: (),
    },
    axes=TOKEN_GAE.axes,
    grids={"splits": SELDOM, "kept": MOSTLY, "values": QUARTERS},
    scalars=aggregation.SCALARS,
    neutral={"splits": False},
    differentiated=("values",),
    reach=5,
    designed=TOKEN_GAE.designed,
    extreme=lambda draw: [scaled(draw(4, 4), LARGE, "values")],
    hard=_hard_means,
    known_as=("token-mean",),
    hide=aggregation.hide,
)
fault(MASKED_MEAN)(losses.outer_product_broadcast)
aggregation.add_variants(MASKED_MEAN)
hazards.add_padding_variants(MASKED_MEAN)
convention(MASKED_MEAN)(hazards.empty_response_nan)
