"""One gradient step on one minibatch of B samples, as a formula.

The losses are the oracle's other formulas, which know their gradients. Here is the chain rule.
Gradients and moments are flat: all the weights, end to end.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from refppo.oracle.formula import Array, Case, Explanation, Form, Formula
from refppo.oracle.formulas import distributions, losses, statistics
from refppo.oracle.update.cases import OUTPUTS, linear
from refppo.oracle.update.optimizer import STEPS

Steps: TypeAlias = dict[str, Callable[..., Any]]


class Found(NamedTuple):
    """The variants known so far: the update's own, and those of each of its steps that is a formula."""

    update: Explanation = ()
    epoch: Explanation = ()
    standardizer: Explanation = ()
    scorer: Explanation = ()
    surrogate: Explanation = ()
    critic: Explanation = ()
    bonus: Explanation = ()
    sampled_kl: Explanation = ()
    exact_kl: Explanation = ()
    clip_counter: Explanation = ()


class Part(NamedTuple):
    """A formula with its inputs. Call it for one of its steps, as the code under test would have that."""

    formula: Formula
    explanation: Explanation
    case: Case

    def __call__(self, name: str) -> Any:
        return self.formula.compute(name, self.formula.neutral | self.case, self.explanation)

    def with_forms(self, forms: Explanation) -> Explanation:
        """Its explanation with those of the forms that are its formula's, in the order that they apply."""
        both = self.explanation + forms
        return tuple(form for variant in self.formula.variants for form in both if form.variant == variant)

    def forms(self) -> list[Form]:
        return self.formula.forms(self.formula.neutral | self.case)


def follows(found: Found, change: Callable[..., Any]) -> bool:
    return any(form.variant.change is change for forms in found for form in forms)


def flat(arrays: dict[str, Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays.values()])


def shaped(numbers: Array, like: dict[str, Array]) -> dict[str, Array]:
    """The inverse of `flat`."""
    pieces = np.split(numbers, np.cumsum([array.size for array in like.values()]))
    return {name: piece.reshape(like[name].shape) for name, piece in zip(like, pieces)}


def _counting_all(advantages: Array) -> Case:
    nowhere = np.full(advantages.shape, False)
    return {"advantages": advantages, "mask": ~nowhere, "splits": nowhere}


def _in_mean_and_std(gaussian: Part) -> Array:
    return np.hstack([gaussian("mean_gradient"), gaussian("log_std_gradient")])


def _standardized(standardizer: Part, guard: float, by_minibatch: bool, rows: Array) -> Any:
    standardized = standardizer("standardized")
    if guard:
        standardized = standardized / (1 + guard / standardizer("divisor"))
    return standardized[... if by_minibatch else rows, 0]


def _backward(observations: Array, actor_gradient: Array, critic_gradient: Array, learned: Array) -> Any:
    """From the loss's gradient in the outputs to that in the weights. A log_std's follows the means'."""
    pieces = []
    for gradient in (actor_gradient[:, :OUTPUTS], critic_gradient[:, None]):
        pieces += [(gradient.T @ observations).ravel(), gradient.sum(axis=0)]
    return np.concatenate([*pieces, learned * actor_gradient[:, OUTPUTS:].sum(axis=0)])


LOSS_STEPS: Steps = {
    "outputs": lambda weights, observations: linear(weights, "actor", observations),
    "values": lambda weights, observations: linear(weights, "critic", observations).ravel(),
    "all_advantages": lambda batch: batch.advantages,
    "by_minibatch": lambda found: follows(found, statistics.minibatch_scope),
    "standardizer": lambda found, by_minibatch, all_advantages, rows: Part(
        statistics.STANDARDIZE,
        found.standardizer,
        _counting_all(all_advantages[rows if by_minibatch else ..., None]),
    ),
    "guard": lambda: 0,  # what is added to the standard deviation beyond the usual
    "standardized": _standardized,
    "log_probs": lambda scorer: scorer("log_probs"),
    "compared": lambda standardized, log_probs, old_log_probs, clip_range: (
        _counting_all(standardized)
        | {"log_probs": log_probs, "old_log_probs": old_log_probs, "clip_range": clip_range}
    ),
    "surrogate": lambda found, compared: Part(losses.POLICY_LOSS, found.surrogate, compared),
    "clip_counter": lambda found, compared: Part(losses.CLIP_FRACTION, found.clip_counter, compared),
    "sampled_kl": lambda found, compared: Part(distributions.SAMPLED_KL, found.sampled_kl, compared),
    "critic": lambda found, compared, values, old_values, returns: Part(
        losses.VALUE_LOSS,
        found.critic,
        compared | {"values": values, "old_values": old_values, "returns": returns},
    ),
    "policy_loss": lambda surrogate: surrogate("loss"),
    "value_loss": lambda critic: critic("loss"),
    "weighted_value_loss": lambda value_coef, value_loss: value_coef * value_loss,
    "entropy": lambda bonus: bonus("entropy"),
    "entropy_loss": lambda entropy_coef, entropy: -entropy_coef * entropy,
    "kl": lambda sampled_kl: sampled_kl("kl"),
    "clip_fraction": lambda clip_counter: clip_counter("clip_fraction"),
    "ratio_scores": lambda scores: scores,
    "actor_gradient": lambda surrogate, ratio_scores, entropy_coef, entropy_gradient: (
        surrogate("log_probs_gradient")[:, None] * ratio_scores - entropy_coef * entropy_gradient
    ),
    "critic_gradient": lambda critic, value_coef: value_coef * critic("values_gradient"),
    "learned": lambda: True,  # whether log_std is
    "fresh": _backward,
}
OPTIMIZER_STEPS: Steps = STEPS | {
    "direction": lambda optimizer, applied, adam_direction: applied if optimizer == "SGD" else adam_direction,
    "carried": lambda weights, learning_rate, direction, gradients, moments, log_probs: (
        {
            "weights": shaped(flat(weights) - learning_rate * direction, weights),
            "last_gradients": gradients,
            "last_moments": moments,
        },
        log_probs,
    ),
}
# `scores` are the gradients of each sample's log-probability in the actor's outputs.
CATEGORICAL_STEPS: Steps = {
    "head": lambda outputs, mask, actions, old_outputs: (
        {"logits": outputs, "mask": mask, "actions": actions, "old_logits": old_outputs}
    ),
    "scorer": lambda found, head: Part(distributions.CATEGORICAL_LOG_PROB, found.scorer, head),
    "bonus": lambda found, head: Part(distributions.CATEGORICAL_ENTROPY, found.bonus, head),
    "exact_kl": lambda found, head: Part(distributions.CATEGORICAL_KL, found.exact_kl, head),
    "scores": lambda scorer, rows: len(rows) * scorer("logits_gradient"),
    "entropy_gradient": lambda bonus: bonus("logits_gradient"),
}
GAUSSIAN_STEPS: Steps = {
    "log_std": lambda weights, outputs: np.broadcast_to(weights["log_std"], outputs.shape),
    "head": lambda outputs, log_std, actions, old_outputs, old_weights: (
        {"mean": outputs, "log_std": log_std, "actions": actions}
        | {"old_mean": old_outputs, "old_log_std": old_weights["log_std"]}
    ),
    "scorer": lambda found, head: Part(distributions.GAUSSIAN_LOG_PROB, found.scorer, head),
    "bonus": lambda found, head: Part(distributions.GAUSSIAN_ENTROPY, found.bonus, head),
    "exact_kl": lambda found, head: Part(distributions.GAUSSIAN_KL, found.exact_kl, head),
    "scores": lambda scorer, rows: len(rows) * _in_mean_and_std(scorer),
    "entropy_gradient": lambda bonus: _in_mean_and_std(bonus),
}
# The two share their name and their variants. No case is drawn for them, so the rest of RATIOS is unused.
CATEGORICAL = replace(
    losses.RATIOS, name="check_update", steps=LOSS_STEPS | OPTIMIZER_STEPS | CATEGORICAL_STEPS, variants=[]
)
GAUSSIAN = replace(CATEGORICAL, steps=LOSS_STEPS | OPTIMIZER_STEPS | GAUSSIAN_STEPS)
