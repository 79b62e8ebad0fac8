"""Log-probability, entropy and KL of a categorical distribution: B samples of K actions.

`probs` is the softmax of the logits. A term is computed from `used`, which in right code is `probs`, and
from its `logs`. Its `derivatives` are in `used`, and go back from there by the chain rule.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from refppo.oracle.cases import MOSTLY, QUARTERS
from refppo.oracle.formula import Array, Case, Changes, Draw, Formula, convention, fault
from refppo.oracle.formulas import averages, losses

EIGHTHS = [quarter / 2 for quarter in QUARTERS]
# exp() of this, and of half of it, is out of range in float32. In float64 that of twice as much is not.
FAR = 240
# exp() of half of this is out of range in float64 too. It is for ports, which may train in that precision.
FARTHER = 2048
TINY = sys.float_info.min  # a floor that keeps the chain rule from dividing 0 by 0


def log_softmax(logits: Array, mask: Any, temperature: float, axis: int = 1) -> Array:
    """Log-probabilities over the legal actions. The others get 0, so that p * log p needs no guard.

    >>> np.exp(log_softmax(np.log([[1, 3, 4]]), np.array([[True, True, False]]), 1)).round(2).tolist()
    [[0.25, 0.75, 1.0]]
    """
    scaled = np.where(mask, logits / temperature, -np.inf)
    return np.where(mask, scaled - np.logaddexp.reduce(scaled, axis=axis, keepdims=True), 0)


def _through_softmax(probs: Array, axis: int, factor: Any, derivatives: Array) -> Any:
    """From derivatives in the probabilities, those in the logits."""
    return factor * probs * (derivatives - (probs * derivatives).sum(axis=axis, keepdims=True))


def _extreme(draw: Draw) -> Iterator[Case]:
    """Of three actions the first is illegal and the last is taken. Logits are huge, very negative or
    ordinary."""
    for offsets in ([FAR, FAR, FAR], [-FAR, -FAR, -FAR], [0, 0, -FAR], [FAR, 0, 0], -FARTHER):
        case = draw(4, 3)
        _, columns = np.indices(case["logits"].shape)
        moved = {name: case[name] + offsets for name in ("logits", "old_logits") if name in case}
        taken = {"kept": columns > 0, "preferences": columns}
        yield case | moved | taken | {"vectors_only": offsets == -FARTHER}


def _hide_underflow(case: Case, asked: set[str]) -> tuple[Case, list[str]]:
    """A probability that is 0 by the time that it is handed over is not the function's doing."""
    names = {"logits", "old_logits"} & case.keys() if asked & {"probs", "old_probs"} else ()
    return case | {name: case[name].clip(min(EIGHTHS), max(EIGHTHS)) for name in names}, []


STEPS: dict[str, Callable[..., Any]] = averages.STEPS | {
    "mask": losses.MEAN_STEPS["mask"],
    "actions": lambda mask, preferences: np.where(mask, preferences, -np.inf).argmax(axis=1),
    "axis": lambda: 1,
    "old_logits": lambda logits: logits,  # where there is one policy only
    "probs": lambda logits, mask, temperature, axis: (
        mask * np.exp(log_softmax(logits, mask, temperature, axis)).clip(TINY)
    ),
    "old_probs": lambda old_logits, mask, temperature, axis: (
        mask * np.exp(log_softmax(old_logits, mask, temperature, axis))
    ),
    "used": lambda probs: probs,
    "logs": log_softmax,
    "old_logs": lambda old_logits, mask, temperature, axis: log_softmax(old_logits, mask, temperature, axis),
    "chosen": lambda mask: mask,  # the actions whose logs enter the term
    "log_derivatives": lambda used, mask: np.where(mask, 1 / used, 0),
    "reached": lambda: True,  # the logits that a gradient gets back to
    "to_probs": lambda: np.asarray,
    "to_logits": lambda probs, axis, reached, temperature: partial(
        _through_softmax, probs, axis, reached / temperature
    ),
    "logits_derivatives": lambda to_logits, to_probs, derivatives: to_logits(to_probs(derivatives)),
    "logits_gradient": lambda upstream, logits_derivatives: upstream * logits_derivatives,
}
LOG_PROB = Formula(
    name="categorical_log_prob",
    needs=("logits", "actions"),
    extras=("probs", "mask", "temperature"),
    outputs=("log_probs",),
    steps=STEPS
    | {
        "chosen": lambda logits, actions: np.eye(logits.shape[1], dtype=bool)[actions],
        "terms": lambda logs, chosen: logs[chosen],
        "derivatives": lambda chosen, log_derivatives: np.where(chosen, log_derivatives, 0),
        "log_probs": lambda terms: terms,
    },
    axes=("sample", "action"),
    grids={"kept": MOSTLY, "logits": EIGHTHS, "preferences": QUARTERS},
    scalars={"temperature": (1.0, 2.0)},
    neutral=losses.RATIOS.neutral | {"temperature": 1},
    differentiated=("logits",),
    extreme=_extreme,
    hide=_hide_underflow,
    read=lambda result, case: averages.read_all_pairs(result, len(case["logits"])),
)
ENTROPY = replace(
    LOG_PROB,
    name="categorical_entropy",
    needs=("logits",),
    outputs=("entropy",),
    steps=STEPS
    | {
        "terms": lambda used, logs: -(used * logs).sum(axis=1),
        "derivatives": lambda used, logs, log_derivatives: -logs - used * log_derivatives,
    },
    read=losses.RATIOS.read,
    variants=[],
)
KL = replace(
    ENTROPY,
    name="categorical_kl",
    needs=("logits", "old_logits"),
    extras=(*ENTROPY.extras, "old_probs"),
    outputs=("kl",),
    steps=STEPS
    | {
        "terms": lambda old_probs, old_logs, logs: (old_probs * (old_logs - logs)).sum(axis=1),
        "derivatives": lambda old_probs, log_derivatives: -old_probs * log_derivatives,
        "reverse": lambda used, logs, old_logs: (used * (logs - old_logs)).sum(axis=1),
        "reverse_derivatives": lambda used, logs, old_logs, log_derivatives: {
            "derivatives": logs - old_logs + used * log_derivatives,
        },
    },
    grids={**ENTROPY.grids, "old_logits": EIGHTHS},
    variants=[],
)
ALL = (LOG_PROB, ENTROPY, KL)


@fault(*ALL)
def mask_missing_in_update(mask: Array, actions: Array) -> Changes:
    """The action mask is ignored, so these are not the probabilities that the actions were drawn with.

    Fix: store the mask with each step, and apply it to the logits wherever they are used.
    """
    yield {"mask": np.ones_like(mask), "actions": actions}


@fault(*ALL)
def sampler_scorer_mismatch() -> Changes:
    """The temperature is ignored, so the log-probabilities are not those of the distribution that the actions
    were drawn from.

    Fix: divide the logits by the same temperature when sampling and when scoring.
    """
    yield {"temperature": 1}


@fault(*ALL)
def mask_multiplied(logits: Array, old_logits: Array, mask: Array, actions: Array) -> Changes:
    """The logits are multiplied by the mask, but a logit of 0 is not a probability of 0.

    Fix: replace the logits of illegal actions by the lowest finite number of their type.
    """
    for unmasked in mask_missing_in_update(mask, actions):
        yield unmasked | {"logits": logits * mask, "old_logits": old_logits * mask, "reached": mask}


@fault(*ALL, mask_penalty=(1, 20, 300))
def mask_too_weak(
    logits: Array, old_logits: Array, mask: Array, actions: Array, mask_penalty: float
) -> Changes:
    """The logits of illegal actions are replaced by, or lowered by, a number that is too small. Logits can
    drift without bound in training, and once they have drifted that far, illegal actions are taken.

    Fix: replace them by the lowest finite number of their type.
    """
    for unmasked, reached in product(mask_missing_in_update(mask, actions), (mask, True)):
        new, old = (each * reached - mask_penalty * ~mask for each in (logits, old_logits))
        yield unmasked | {"logits": new, "old_logits": old, "reached": reached}


@fault(*ALL)
def softmax_wrong_axis() -> Changes:
    """The softmax is taken over the samples of the batch, not over the actions.

    Fix: take it over the last axis.
    """
    yield {"axis": 0}


@fault(LOG_PROB, ENTROPY)
def softmax_missing(logits: Array) -> Changes:
    """The logits are used as if they were log-probabilities, or probabilities.

    Fix: take log_softmax of them first, or pass them as Categorical(logits=...).
    """
    used = np.exp(logits).clip(TINY)
    yield {"used": used, "logs": logits, "to_logits": partial(np.multiply, used)}
    yield {"used": logits, "logs": np.log(logits), "to_logits": np.asarray}


@fault(*ALL)
def probs_as_logits(probs: Array, old_probs: Array) -> Changes:
    """Probabilities are passed where logits belong, so the softmax is taken twice, and no action can become
    more than e times as likely as another.

    Fix: remove the softmax at the end of the network, or pass its output as Categorical(probs=...).
    """
    logs, old_logs = (log_softmax(each, True, 1) for each in (probs, old_probs))
    used = np.exp(logs)
    yield {
        "used": used,
        "logs": logs,
        "old_probs": np.exp(old_logs),
        "old_logs": old_logs,
        "log_derivatives": 1 / used,
        "to_probs": partial(_through_softmax, used, 1, 1),
    }


@convention(*ALL, log_epsilon=(1e-30, 1e-8, 2**-23, 1e-4))
def log_guard(used: Array, old_probs: Array, log_epsilon: float) -> Changes:
    """Before the log is taken, each probability has a small number added or is clamped to at least that
    number, as in torch's Categorical(probs=...). An action that is less likely than that gets the wrong
    log-probability and no gradient; log_softmax needs no guard."""

    def guarded(new: Array, old: Array, passed: Any) -> Case:
        return {"logs": np.log(new), "old_logs": np.log(old), "log_derivatives": passed / new}

    yield guarded(used + log_epsilon, old_probs + log_epsilon, 1)
    for ceiling in (None, 1 - log_epsilon):
        new, old = (each.clip(log_epsilon, ceiling) for each in (used, old_probs))
        yield guarded(new, old, new == used)


convention(KL)(averages.kl_reversed)


def _nans(terms: Array, logits_derivatives: Array, mask: Array, values: Any, gradients: Any) -> Changes:
    """NaN in these samples' values, and in those samples' gradients."""
    # It may or may not get back to the masked logits. In a function of probabilities it spoils them all.
    for reached in (gradients[:, None] & mask, gradients[:, None], gradients.any()):
        yield {
            "terms": np.where(values, np.nan, terms),
            "logits_derivatives": np.where(reached, np.nan, logits_derivatives),
        }


@fault(ENTROPY, KL)
def masked_entropy_nan(terms: Array, logits_derivatives: Array, mask: Array) -> Changes:
    """A masked action has a log-probability of -inf, and 0 * -inf is NaN, in the result or in its gradient.

    Fix: replace the log-probabilities of masked actions by 0 before multiplying. Given probabilities,
    replace those of masked actions by 1 before taking the log.
    """
    spoiled = ~mask.all(axis=1)
    for values in (spoiled, False):
        yield from _nans(terms, logits_derivatives, mask, values, spoiled)


@fault(*ALL)
def softmax_overflow(
    terms: Array, logits_derivatives: Array, logits: Array, mask: Array, temperature: float
) -> Changes:
    """The softmax divides by a sum of exponentials that overflows or underflows to 0. Logits can drift
    without bound in training, and one of 89 overflows in float32.

    Fix: call log_softmax, or subtract the largest legal logit first.
    """
    for dtype in (np.float32, np.float64):
        exponentials = np.exp((logits / temperature).astype(dtype))
        for legal in (np.where(mask, exponentials, 0), mask * exponentials):  # inf * 0 is NaN
            spoiled = ~np.isfinite(np.log(legal.sum(axis=1)))
            yield from _nans(terms, logits_derivatives, mask, spoiled, spoiled)


@fault(*ALL)
def mask_after_softmax(
    terms: Array, logits_derivatives: Array, logits: Array, mask: Array, temperature: float
) -> Changes:
    """The probabilities are masked, and then divided by their sum. An illegal action's logit can grow without
    bound, and once it is far above the legal ones, that sum underflows to 0 in float32.

    Fix: mask the logits, before the softmax.
    """
    unmasked = np.exp(log_softmax(logits, True, temperature)).astype(np.float32)
    spoiled = ~(mask * unmasked).any(axis=1)
    yield from _nans(terms, logits_derivatives, mask, spoiled, spoiled)


@fault(*ALL)
def log_of_softmax(
    terms: Array, logits_derivatives: Array, probs: Array, mask: Array, chosen: Array
) -> Changes:
    """The log is taken of a probability of 0: one that is masked, or that underflowed in float32. The result
    or its gradient is then not finite.

    Fix: use log_softmax of the logits. Given probabilities, pick the action's before taking the log.
    """
    zero = probs.astype(np.float32) == 0
    lost, touched = (zero & chosen).any(axis=1), zero.any(axis=1)
    for values, gradients in ((lost, lost), (lost, touched), (False, touched)):
        yield from _nans(terms, logits_derivatives, mask, values, gradients)


@fault(LOG_PROB)
def outer_product_broadcast(logs: Array, chosen: Array, log_derivatives: Array) -> Changes:
    """The log-probabilities are a [B, B] matrix: they were indexed as [:, actions], or an array of shape
    [B, 1] was broadcast against one of shape [B]. The numbers shown are the mean of that matrix.

    Fix: gather one action from each row, and assert that the result has shape [B].
    """
    for shares in (chosen.mean(axis=0), chosen):
        mean = (shares * logs).sum(axis=1).mean()
        yield {"terms": np.full(len(logs), mean), "derivatives": shares * log_derivatives}
