"""One gradient step on one minibatch of B samples, as a formula.

The losses are the oracle's other formulas, which know their slopes. Here are the chain rule and the
optimiser. Gradients and moments are flat: all the weights, end to end.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from refppo.oracle.formula import Array, Case, Explanation, Form, Formula
from refppo.oracle.formulas import distributions, losses, statistics
from refppo.oracle.update.cases import OUTPUTS, linear

Found: TypeAlias = dict[str, Explanation]  # by the name of the formula that the variants apply to
Steps: TypeAlias = dict[str, Callable[..., Any]]


class Part(NamedTuple):
    """A formula with its inputs. Call it for one of its steps, as the code under test would have that."""

    formula: Formula
    found: Found
    case: Case

    def __call__(self, name: str) -> Any:
        forms = self.found.get(self.formula.name, ())
        in_order = [form for variant in self.formula.variants for form in forms if form.variant == variant]
        return self.formula.compute(name, self.formula.neutral | self.case, tuple(in_order))

    def forms(self, names: list[str]) -> list[Form]:
        variants = [variant for variant in self.formula.variants if variant.name in names]
        return replace(self.formula, variants=variants).forms(self.formula.neutral | self.case)


def follows(found: Found, change: Callable[..., Any]) -> bool:
    return any(form.variant.change is change for forms in found.values() for form in forms)


def flat(arrays: dict[str, Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays.values()])


def shaped(numbers: Array, like: dict[str, Array]) -> dict[str, Array]:
    """The inverse of `flat`."""
    pieces = np.split(numbers, np.cumsum([array.size for array in like.values()]))
    return {name: piece.reshape(like[name].shape) for name, piece in zip(like, pieces)}


def _counting_all(advantages: Array) -> Case:
    return {"advantages": advantages, "mask": np.full(advantages.shape, True)}


def _backward(observations: Array, actor_slopes: Array, critic_slopes: Array) -> Array:
    """From the loss's slopes in the outputs to those in the weights. A log_std's follow the means'."""
    pieces = []
    for slopes in (actor_slopes[:, :OUTPUTS], critic_slopes[:, None]):
        pieces += [(slopes.T @ observations).ravel(), slopes.sum(axis=0)]
    return np.concatenate([*pieces, actor_slopes[:, OUTPUTS:].sum(axis=0)])


LOSS_STEPS: Steps = {
    "outputs": lambda weights, observations: linear(weights, "actor", observations),
    "values": lambda weights, observations: linear(weights, "critic", observations).ravel(),
    "by_minibatch": lambda found: follows(found, statistics.minibatch_scope),
    "standardizer": lambda found, by_minibatch, advantages, all_advantages: Part(
        statistics.STANDARDIZE, found, _counting_all(advantages if by_minibatch else all_advantages)
    ),
    "standardized": lambda standardizer, by_minibatch, rows: standardizer("standardized")[
        ... if by_minibatch else rows
    ],
    "log_probs": lambda scorer: scorer("log_probs"),
    "compared": lambda standardized, log_probs, old_log_probs, clip_range: (
        _counting_all(standardized)
        | {"log_probs": log_probs, "old_log_probs": old_log_probs, "clip_range": clip_range}
    ),
    "surrogate": lambda found, compared: Part(losses.POLICY_LOSS, found, compared),
    "clip_counter": lambda found, compared: Part(losses.CLIP_FRACTION, found, compared),
    "sampled_kl": lambda found, compared: Part(distributions.SAMPLED_KL, found, compared),
    "critic": lambda found, compared, values, old_values, returns: Part(
        losses.VALUE_LOSS, found, compared | {"values": values, "old_values": old_values, "returns": returns}
    ),
    "policy_loss": lambda surrogate: surrogate("loss"),
    "value_loss": lambda critic: critic("loss"),
    "weighted_value_loss": lambda value_coef, value_loss: value_coef * value_loss,
    "entropy": lambda bonus: bonus("entropy"),
    "entropy_loss": lambda entropy_coef, entropy: -entropy_coef * entropy,
    "kl": lambda sampled_kl: sampled_kl("kl"),
    "clip_fraction": lambda clip_counter: clip_counter("clip_fraction"),
    "actor_slopes": lambda surrogate, scores, entropy_coef, entropy_slopes: (
        surrogate("log_probs_gradient")[:, None] * scores - entropy_coef * entropy_slopes
    ),
    "critic_slopes": lambda critic, value_coef: value_coef * critic("values_gradient"),
    "fresh": _backward,
}
OPTIMIZER_STEPS: Steps = {
    "accumulated": lambda fresh: fresh,
    "groups": lambda fresh: np.zeros(fresh.shape, int),  # the weights of one group are clipped together
    "norms": lambda accumulated, groups: np.sqrt(np.bincount(groups, accumulated**2))[groups],
    "gradients": lambda accumulated, norms, max_grad_norm: accumulated / np.maximum(norms / max_grad_norm, 1),
    "applied": lambda gradients: gradients,
    # Adam (Kingma and Ba 2015): running means of the gradient and of its square, [2, weights].
    "betas": lambda: np.vstack([0.9, 0.999]),
    "moments": lambda betas, last_moments, applied: (
        betas * last_moments + (1 - betas) * [applied, applied**2]
    ),
    "unbiased": lambda moments, betas, count: moments / (1 - betas**count),
    "epsilon": lambda: 1e-8,
    "direction": lambda optimizer, applied, unbiased, epsilon: (
        applied if optimizer == "SGD" else unbiased[0] / (np.sqrt(unbiased[1]) + epsilon)
    ),
    "carried": lambda weights, learning_rate, direction, gradients, moments, log_probs: (
        {
            "weights": shaped(flat(weights) - learning_rate * direction, weights),
            "last_gradients": gradients,
            "last_moments": moments,
        },
        log_probs,
    ),
}
# `scores` are the slopes of each sample's log-probability in the actor's outputs.
CATEGORICAL_STEPS: Steps = {
    "head": lambda outputs, mask, actions, old_outputs: (
        {"logits": outputs, "mask": mask, "actions": actions, "old_logits": old_outputs}
    ),
    "scorer": lambda found, head: Part(distributions.CATEGORICAL_LOG_PROB, found, head),
    "bonus": lambda found, head: Part(distributions.CATEGORICAL_ENTROPY, found, head),
    "exact_kl": lambda found, head: Part(distributions.CATEGORICAL_KL, found, head),
    "scores": lambda scorer, actions: np.eye(OUTPUTS)[actions] - scorer("probs"),
    "entropy_slopes": lambda bonus: bonus("logits_gradient"),
}
GAUSSIAN_STEPS: Steps = {
    "log_std": lambda weights, outputs: np.broadcast_to(weights["log_std"], outputs.shape),
    "head": lambda outputs, log_std, actions, old_outputs, old_weights: (
        {"mean": outputs, "log_std": log_std, "actions": actions}
        | {"old_mean": old_outputs, "old_log_std": old_weights["log_std"]}
    ),
    "scorer": lambda found, head: Part(distributions.GAUSSIAN_LOG_PROB, found, head),
    "bonus": lambda found, head: Part(distributions.GAUSSIAN_ENTROPY, found, head),
    "exact_kl": lambda found, head: Part(distributions.GAUSSIAN_KL, found, head),
    "distances": lambda actions, outputs, log_std: (actions - outputs) / np.exp(log_std),
    "scores": lambda distances, log_std: np.hstack([distances / np.exp(log_std), distances**2 - 1]),
    "entropy_slopes": lambda bonus, log_std: np.hstack(
        [np.zeros_like(log_std), np.broadcast_to(bonus("log_std_gradient"), log_std.shape)]
    ),
}
# The two share their name and their variants. No case is drawn for them, so the rest of RATIOS is unused.
CATEGORICAL = replace(
    losses.RATIOS, name="check_update", steps=LOSS_STEPS | OPTIMIZER_STEPS | CATEGORICAL_STEPS, variants=[]
)
GAUSSIAN = replace(CATEGORICAL, steps=LOSS_STEPS | OPTIMIZER_STEPS | GAUSSIAN_STEPS)
