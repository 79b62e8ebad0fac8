"""What is read off B sampled sequences of T tokens: their log-probabilities, rewards and mask."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.cases import MOSTLY, QUARTERS, SELDOM
from refppo.oracle.formula import (
    Array,
    Case,
    Changes,
    Draw,
    Formula,
    convention,
    fault,
    noting_asked,
    setting,
)
from refppo.oracle.formulas import hazards, losses, penalties
from refppo.oracle.formulas.advantages import CLIP_BOUNDS, scaled
from refppo.oracle.formulas.categorical import log_softmax
from refppo.oracle.formulas.literals import add_ignored
from refppo.oracle.formulas.rounding import if_rounded
from refppo.oracle.frameworks import to_numpy

AXES = ("response", "token")
# A vocabulary of three, which no case has as its number of sequences or of tokens.
LOGITS = ("first_logits", "second_logits", "third_logits")
TEMPERATURES = (0.1, 0.7, 10)
NEAR = 1 / 8  # more than half precision loses, and less than the log-probabilities of two tokens differ by


def _logits(first_logits: Array, second_logits: Array, third_logits: Array) -> Array:
    """[B, T, V]. The last position predicts no token of the sequence."""
    predicting = np.stack([first_logits, second_logits, third_logits], axis=-1)
    return np.hstack([predicting, -predicting[:, :1]])


def _picked(logs: Array, tokens: Array) -> Array:
    return np.choose(tokens, np.moveaxis(logs, 2, 0))


def _without_spare_column(result: Any, case: Case) -> Any:
    """Code that keeps the width T has a column to spare, at the front or at the back."""
    first, *others = result if isinstance(result, tuple) else [result]
    yours, right = to_numpy(first), LOG_PROBS.compute("log_probs", case)
    if yours.shape == LOG_PROBS.compute("tokens", case).shape:
        early, late = yours[:, :-1], yours[:, 1:]
        # Wrong answers are all read at one end, so that one fault can explain them.
        yours = early if np.abs(early - right).max() < min(NEAR, np.abs(late - right).max()) else late
    return yours, *others


LOG_PROBS: Formula = Formula(
    name="token_log_probs",
    needs=("logits", "tokens"),
    extras=("temperature",),
    outputs=("log_probs",),
    steps={
        "logits": _logits,
        "tokens": lambda successors: np.hstack([(successors[:, :1] + 1) % len(LOGITS), successors]),
        "tempered": lambda logits, temperature: logits / temperature,
        "axis": lambda: -1,
        "logs": lambda tempered, axis: log_softmax(tempered, True, 1, axis),
        "scoring": lambda: slice(-1),
        "scored": lambda: slice(1, None),
        "log_probs": lambda logs, tokens, scoring, scored: _picked(logs[:, scoring], tokens[:, scored]),
    },
    axes=AXES,
    grids={
        "successors": range(len(LOGITS)),
        # No two tokens tie, so the wrong token never has the right number.
        **{name: QUARTERS[token :: len(LOGITS)] for token, name in enumerate(LOGITS)},
    },
    scalars={"temperature": (1.0, 0.5, 1.5)},
    neutral={"temperature": 1},
    hard=lambda draw: [scaled(draw(4, 4), 60, *LOGITS) | {"stage": 1}],
    has_vectors=False,
    hide=lambda case, asked: (case | {"asked": asked}, ["Gradients: only the values are compared."]),
    read=_without_spare_column,
)


@convention(LOG_PROBS, temperature=TEMPERATURES)
def own_temperature(temperature: float) -> Changes:
    """The function takes no temperature, and divides the logits by a hard-coded one."""
    yield {"temperature": temperature}


add_ignored(LOG_PROBS, "temperature", "temperature", TEMPERATURES)


@fault(LOG_PROBS)
def wrong_temperature(logits: Array, temperature: float) -> Changes:
    """The temperature is ignored, multiplied in, or applied after the softmax. So these are not the
    probabilities that the tokens were sampled with.

    Fix: log_softmax(logits / temperature).
    """
    yield {"tempered": logits}
    yield {"tempered": logits * temperature}
    yield {"logs": log_softmax(logits, True, 1, axis=-1) / temperature}


@fault(LOG_PROBS)
def logits_not_shifted() -> Changes:
    """A token is scored by the logits of its own position, or of the next, and not by those of the position
    before. If the caller does the shift, do it in the adapter too.

    Fix: gather tokens[:, 1:] from logits[:, :-1].
    """
    early, late = slice(-1), slice(1, None)
    yield {"scoring": late}
    yield {"scored": early}
    yield {"scoring": late, "scored": early}


@fault(LOG_PROBS)
def softmax_wrong_axis(tempered: Array, scoring: slice) -> Changes:
    """The softmax is taken over the positions or over the batch, and not over the vocabulary.

    Fix: take it over the last axis.
    """
    yield {"axis": 0}
    yield {"axis": 1}
    # Over the positions that are left after the shift.
    yield {"logs": tempered - np.logaddexp.reduce(tempered[:, scoring], axis=1, keepdims=True)}


@fault(LOG_PROBS)
def softmax_missing(tempered: Array, logs: Array) -> Changes:
    """The result is the token's logit, its probability or its cross-entropy, and not its log-probability.

    Fix: gather from log_softmax(logits).
    """
    for numbers in (tempered, np.exp(logs), -logs):
        yield {"logs": numbers}


@convention(LOG_PROBS, log_epsilon=(1e-20, 1e-10, 1e-8, 1e-5))
def log_guard(logs: Array, log_epsilon: float) -> Changes:
    """A probability is kept above a small number before its log is taken, so the result is too high for a
    token that is less likely than that. log_softmax needs no guard."""
    yield {"logs": np.logaddexp(logs, np.log(log_epsilon))}


@fault(LOG_PROBS)
def log_of_softmax(answered: Case, log_probs: Array, stage: int) -> Changes:
    """With large logits, an exponential overflows or a probability underflows to 0 before its log is taken.

    Fix: use log_softmax of the logits.
    """
    if stage:
        yours = answered.get("log_probs", log_probs)
        yield {"log_probs": np.where(np.isfinite(yours) & (log_probs > -80), log_probs, yours)}


@fault(LOG_PROBS)
def half_precision(answered: Case, log_probs: Array, tempered: Array) -> Changes:
    """The log-softmax is computed in bfloat16 or float16. That keeps two or three digits, and the error goes
    into every ratio.

    Fix: convert the logits to float32 first.
    """
    yours = answered.get("log_probs", log_probs)
    yield {"log_probs": if_rounded(yours, log_probs, np.abs(tempered).max() + 1)}


def _mask(kept: Array, is_left_aligned: bool) -> Array:
    mask: Array = losses.MEAN_STEPS["mask"](kept)
    return np.sort(mask)[:, ::-1] if is_left_aligned else mask


def _placed(scores: Array, places: Array, mask: Array) -> Array:
    """[B, T], with each response's score at its place, if that lies in the row."""
    placed: Array = scores[:, None] * (np.arange(mask.shape[1]) == places[:, None])
    return placed


def _with_gaps(draw: Draw) -> Iterator[Case]:
    yield scaled(draw(4, 4), 16, "draws") | {"stage": 1}
    yield hazards.hazard(draw, 2) | {"is_left_aligned": False, "is_hazard": False, "draws": np.ones((4, 4))}


def _hide_penalty(case: Case, asked: set[str]) -> tuple[Case, list[str]]:
    coefficient = case["kl_coef"] if "kl_coef" in asked else 1
    return case | {"asked": asked, "kl_coef": coefficient * ("ref_log_probs" in asked)}, []


REWARDS = Formula(
    name="token_rewards",
    needs=("scores", "mask"),
    extras=("log_probs", "ref_log_probs", "kl_coef"),
    outputs=("rewards",),
    steps={
        "is_left_aligned": lambda: True,
        "mask": _mask,
        "scores": lambda draws: draws[:, 0],
        "places": lambda mask: mask.cumsum(axis=1).argmax(axis=1),
        "placed": _placed,
        "log_probs": lambda ref_log_probs, drifts: ref_log_probs + drifts,
        "estimates": lambda drifts: drifts,
        "penalised": lambda mask: mask,
        "rewards": lambda placed, kl_coef, estimates, penalised: placed - kl_coef * estimates * penalised,
    },
    axes=AXES,
    grids={"kept": MOSTLY, "ref_log_probs": losses.LOG_PROBS, "drifts": losses.SHIFTS, "draws": QUARTERS},
    scalars={"kl_coef": (0.5, 0.25)},
    designed=lambda draw: [draw(4, 4) | {"drifts": np.zeros((4, 4)), "stage": -1} for _ in range(2)],
    hard=_with_gaps,
    has_vectors=False,
    hide=_hide_penalty,
)


@convention(REWARDS, score_bound=CLIP_BOUNDS)
def score_clipped(scores: Array, score_bound: float) -> Changes:
    """The response's score is clipped before it is added to a token's reward."""
    yield {"scores": scores.clip(-score_bound, score_bound)}


@convention(REWARDS)
def right_padding_assumed(mask: Array) -> Changes:
    """The last token is found by counting the valid ones. That is right only while a mask is 1 from the first
    column on, with no prompt, left padding or tool output in it."""
    yield {"places": mask.sum(axis=1) - 1}
    before_first_gap = np.logical_and.accumulate(mask, axis=1).sum(axis=1) - 1
    yield {"places": before_first_gap}
    yield {"places": before_first_gap % mask.shape[1]}  # as an index, -1 is the last column


@convention(REWARDS)
def score_after_last_token(places: Array, mask: Array) -> Changes:
    """The score is put one position after the last token, if the row has one. As in torchtune. That position
    must then be kept in the mask that the advantages are computed with."""
    yield {"places": np.minimum(places + 1, mask.shape[1] - 1)}


@fault(REWARDS)
def score_lost(scores: Array, places: Array, mask: Array) -> Changes:
    """The score is put after the last token, or in the last column. Padding is masked, so a response that is
    shorter than its row loses its score.

    Fix: put it at the last position where the mask is 1.
    """
    last = np.full_like(places, mask.shape[1] - 1)
    yield {"placed": _placed(scores, last, mask) * mask}
    yield {"placed": _placed(scores, last, mask)}
    yield {"placed": _placed(scores, places + 1, mask) * mask}


@fault(REWARDS)
def score_misplaced(scores: Array, places: Array, mask: Array) -> Changes:
    """The score is put on the first token, on the second to last, or on every token, which rewards length.

    Fix: put it at the last position where the mask is 1.
    """
    for wrong in (0 * places, (places - 1) % mask.shape[1], (places - 1).clip(0)):
        yield {"places": wrong}
    yield {"placed": scores[:, None] * mask}


setting(REWARDS, kl_coef=penalties.COEFFICIENTS)(penalties.own_kl_coef)
add_ignored(REWARDS, "kl_coef", "kl_coef", penalties.COEFFICIENTS)
for form in (penalties.kl_k2, penalties.kl_k3, penalties.kl_abs):
    convention(REWARDS)(form)


@convention(REWARDS)
def kl_on_padding() -> Changes:
    """The KL penalty is put on masked positions too. That is harmless only if the advantages skip those."""
    yield {"penalised": True}


@fault(REWARDS)
def kl_sign(estimates: Array) -> Changes:
    """The KL has the wrong sign, so a penalty rewards drifting away.

    Fix: subtract kl_coef * (log_probs - ref_log_probs) from the reward.
    """
    yield {"estimates": -estimates}


def _tokens(words: Array, ends: Array, mask: Array, eos_token_id: int, pad_token_id: int) -> Array:
    return np.where(mask, np.where(ends, eos_token_id, words), pad_token_id)


MASK = Formula(
    name="response_mask",
    needs=("tokens", "eos_token_id"),
    extras=("pad_token_id",),
    outputs=("response_mask",),
    steps={
        # A function that is told only the pad token can find the end only if that is EOS.
        "pad_token_id": lambda eos_token_id, pads_with_eos, asked: (
            eos_token_id if pads_with_eos or "eos_token_id" not in asked else eos_token_id - 2
        ),
        "words": lambda rare: np.where(rare, 3, 1),
        "mask": lambda ends: ends.cumsum(axis=1) == ends,
        "tokens": _tokens,
        "has_ended": lambda ends: ends.any(axis=1, keepdims=True),
        "response_mask": lambda mask: 1.0 * mask,
    },
    axes=AXES,
    grids={"rare": SELDOM, "ends": SELDOM},
    scalars={"eos_token_id": (2, 7), "pads_with_eos": (True, False)},
    has_vectors=False,
    hide=noting_asked,
)
MASKS = [MASK, replace(MASK, needs=("tokens", "pad_token_id"), extras=())]


@fault(MASK)
def eos_masked(tokens: Array, mask: Array, eos_token_id: int, pad_token_id: int) -> Changes:
    """The first EOS is masked, always or where the pad token is EOS. So the model never learns when to stop,
    and a score on that token is lost.

    Fix: keep every token up to and including the first EOS. If your pad token is never EOS, pass this fault's
    name to accept.
    """
    yield {"response_mask": 1.0 * (tokens != pad_token_id)}
    yield {"response_mask": 1.0 * (mask & (tokens != eos_token_id))}
    yield {"response_mask": 1.0 * (tokens != eos_token_id)}


@fault(MASK)
def padding_unmasked(tokens: Array, mask: Array, eos_token_id: int) -> Changes:
    """Padding after the first EOS is not masked: either one token of it, or all of it for some choices of pad
    token.

    Fix: keep every token up to and including the first EOS.
    """
    yield {"response_mask": 1.0 * (mask | (tokens == eos_token_id))}
    yield {"response_mask": 1.0 * ((tokens == eos_token_id).cumsum(axis=1) <= 1)}
    yield {"response_mask": 1.0 * (np.arange(mask.shape[1]) <= mask.sum(axis=1, keepdims=True))}


@convention(MASK)
def unfinished_masked(response_mask: Array, has_ended: Array) -> Changes:
    """A response that was cut off before its EOS is wholly masked. As in DAPO's overlong filtering."""
    yield {"response_mask": response_mask * has_ended}


@fault(MASK)
def unfinished_cut_short(response_mask: Array, has_ended: Array) -> Changes:
    """A response with no EOS keeps only its first token, since argmax gives 0 where nothing matches.

    Fix: where a row has no EOS, take its end to be the last column.
    """
    yield {"response_mask": response_mask * (has_ended | (np.arange(response_mask.shape[1]) == 0))}
