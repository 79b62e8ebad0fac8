"""How the terms of [B, T] tokens become one loss: the weight of each token, in a batch or a micro-batch."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from refppo.oracle.formula import Array, Case, Changes, Formula, convention, fault
from refppo.oracle.formulas.literals import add_ignored

# What a function may ask for beside its terms and their mask.
INPUTS = (
    "segment_ids",
    "row_segment_ids",
    "max_length",
    "total_tokens",
    "total_responses",
    "accumulation_steps",
)
SCALARS = {"accumulation_steps": (1, 3)}
OTHER_TOKENS, OTHER_RESPONSES = 5, 2  # in each of the other micro-batches of a step
MAX_LENGTH = 10
OWN_LENGTHS = (2, 256, 512, 1024, 2048, 4096, 8192, 2**17)


def pooled(array: Array, labels: Array) -> Array:
    """For each element, the sum of all that have its label.

    >>> pooled(np.array([[1, 2, 4]]), np.array([[0, 1, 1]])).tolist()
    [[1.0, 6.0, 6.0]]
    """
    return np.bincount(labels.ravel(), array.ravel())[labels]


def _mask(kept: Array, has_empty: bool) -> Array:
    return kept if has_empty and kept.any() else kept | ~kept.any(axis=1, keepdims=True)


def _starts(mask: Array, splits: Array, asked: Collection[str]) -> Array:
    """Where a response begins. In a packed row that may be at any valid token but the first."""
    is_packed = "segment_ids" in asked or "row_segment_ids" in asked
    starts: Array = splits & mask & (mask.cumsum(axis=1) > 1) & is_packed
    starts[:, 0] = True
    return starts


def _count(own: int, total: int, is_given: bool, parts: int) -> int:
    """The divisor: the whole step's count if that is given, or else its own count times its parts."""
    return total if is_given else own * parts


STEPS: dict[str, Callable[..., Any]] = {
    "has_empty": lambda: False,
    "mask": _mask,
    "starts": _starts,
    "segment_ids": lambda starts: starts.cumsum().reshape(starts.shape) - 1,
    "row_segment_ids": lambda starts: starts.cumsum(axis=1) - 1,
    "responses": lambda segment_ids: segment_ids,  # as the code under test tells them apart
    "lengths": lambda mask, responses: np.maximum(pooled(mask, responses), 1),
    "own_responses": lambda responses: responses.max() + 1,
    "max_length": lambda: MAX_LENGTH,
    "accumulation_steps": lambda: 1,
    "parts": lambda accumulation_steps, asked: accumulation_steps if "accumulation_steps" in asked else 1,
    "total_tokens": lambda mask, accumulation_steps: mask.sum() + OTHER_TOKENS * (accumulation_steps - 1),
    "total_responses": lambda starts, accumulation_steps: (
        starts.sum() + OTHER_RESPONSES * (accumulation_steps - 1)
    ),
    "token_count": lambda mask, total_tokens, asked, parts: _count(
        mask.sum(), total_tokens, "total_tokens" in asked, parts
    ),
    "response_count": lambda own_responses, total_responses, asked, parts: _count(
        own_responses, total_responses, "total_responses" in asked, parts
    ),
    "weights": lambda mask, token_count: mask / token_count,
    "aggregation": lambda parts_only: local_token_mean if parts_only else token_mean,
    "parts_only": lambda asked: "accumulation_steps" in asked and "total_tokens" not in asked,
}


def hide(case: Case, asked: set[str]) -> tuple[Case, list[str]]:
    """A function that is told nothing of other micro-batches is given the only one."""
    is_alone = asked.isdisjoint(["total_tokens", "total_responses", "accumulation_steps"])
    return case | {"asked": asked} | ({"accumulation_steps": 1} if is_alone else {}), []


def token_mean() -> None:
    """Each valid token of the batch weighs the same. As in DAPO, and by default in TRL, verl and OpenRLHF."""


def local_token_mean() -> None:
    """The valid tokens of each micro-batch are averaged, and then the micro-batches. As in TRL's bnpo."""


def packed_row_as_one(mask: Array) -> Changes:
    """A row of several packed responses is treated as one response.

    Fix: sum and count within each segment, not within each row.
    """
    yield {"responses": np.indices(mask.shape)[0]}


def empty_responses_skipped(mask: Array, responses: Array) -> Changes:
    """A response with no valid token does not count in the mean over responses. As in verl and OpenRLHF."""
    yield {"own_responses": len(np.unique(responses[mask]))}


def _cuts(mask: Array, batch_masks: list[Array]) -> Iterator[Array]:
    """Each token's micro-batch: as it was given, and for code that halves the batch itself."""
    for parts in (batch_masks, np.array_split(mask, 2)):
        yield np.concatenate([np.full(part.shape, number) for number, part in enumerate(parts)])


def mean_of_means(mask: Array, starts: Array, batch_masks: list[Array], accumulation_steps: int) -> Changes:
    """A mean is taken in each micro-batch, so the loss depends on how the batch is split.

    Fix: divide each micro-batch's sum by the number of valid tokens, or of responses, in the whole batch.
    """
    for labels in _cuts(mask, batch_masks):
        for parts in (labels.max() + 1, accumulation_steps, 1):
            yield {
                "token_count": pooled(mask, labels) * parts,
                "response_count": pooled(starts, labels) * parts,
            }


def sequence_mean(mask: Array, lengths: Array, response_count: Any) -> Changes:
    """Each response's tokens are averaged, and then the responses, so a token of a long response weighs
    less. As in the GRPO and GSPO papers."""
    yield {"weights": mask / lengths / response_count, "aggregation": sequence_mean}


def sequence_sum(mask: Array, response_count: Any) -> Changes:
    """Each response's tokens are summed, and the responses averaged. As in verl's seq-mean-token-sum."""
    yield {"weights": mask / response_count, "aggregation": sequence_sum}


def token_sum(mask: Array) -> Changes:
    """The valid tokens of the whole batch are summed. As in verl's token-sum."""
    yield {"weights": 1.0 * mask, "aggregation": token_sum}


def dr_grpo(mask: Array, response_count: Any, max_length: float) -> Changes:
    """The valid tokens are summed, and divided by the number of responses and by a constant length. As in
    Dr. GRPO (Liu et al. 2025)."""
    yield {"weights": mask / response_count / max_length, "aggregation": dr_grpo}


def scaled_token_sum(mask: Array, max_length: float) -> Changes:
    """The valid tokens of the whole batch are summed, and divided by a constant."""
    yield {"weights": mask / max_length, "aggregation": scaled_token_sum}


def padding_in_mean(mask: Array, response_count: Any) -> Changes:
    """Padding is counted in the mean: not masked at all, or zeroed but left in the denominator. The loss
    then depends on how wide the batch was padded.

    Fix: divide the masked sum by mask.sum(), or for Dr. GRPO by a constant length.
    """
    padded, trimmed = mask.shape[1], np.flatnonzero(mask.any(axis=0)).max() + 1
    for width in (padded, trimmed, mask.sum(axis=1).max()):
        yield {"weights": mask / response_count / width}
    yield {"weights": np.ones(mask.shape) / response_count / padded}
    yield {"weights": mask / padded}


def divided_again(weights: Array, batch_masks: list[Array], accumulation_steps: int) -> Changes:
    """Each micro-batch's sum is divided by the whole batch's count, and then by the number of micro-batches
    too, so the loss shrinks as the batch is split further.

    Fix: if you divide by the whole batch's count, add up the micro-batches' losses without dividing again.
    """
    yield {"weights": weights / len(batch_masks) / accumulation_steps}


def add_variants(formula: Formula) -> None:
    """The formula must have STEPS, and a step called batch_masks."""
    fault(formula)(packed_row_as_one)
    convention(formula)(empty_responses_skipped)
    fault(formula)(mean_of_means)
    add_ignored(formula, "max_length", "max_length", OWN_LENGTHS)
    for mode in (sequence_mean, sequence_sum, token_sum):
        convention(formula)(mode)
    for scaled_mode in (dr_grpo, scaled_token_sum):
        convention(formula, max_length=OWN_LENGTHS)(scaled_mode)
    fault(formula)(padding_in_mean)
    fault(formula)(divided_again)


def on_splitting(aggregation: Callable[..., Any], asked: Collection[str]) -> str:
    """Whether a loss that follows this aggregation is the same however a batch is cut into micro-batches."""
    is_by_token = aggregation in (token_mean, local_token_mean)
    total, unit = ("total_tokens", "valid tokens") if is_by_token else ("total_responses", "responses")
    if aggregation in (token_sum, scaled_token_sum) or total in asked or "micro_batch_size" in asked:
        return "Micro-batches: their losses add up to the same, however a batch is split."
    return (
        "Micro-batches: the loss depends on the split. The mean of their losses is the whole batch's only if "
        f"each has the same number of {unit}. To avoid that, take {total} and divide by it."
    )
