"""Log-probability, entropy and KL: categorical [B, K], diagonal Gaussian [B, D], or sampled [B]."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.cases import MOSTLY, QUARTERS
from refppo.oracle.formula import Array, Case, Changes, Formula, convention, fault
from refppo.oracle.formulas import losses
from refppo.oracle.frameworks import to_numpy

EIGHTHS = [quarter / 2 for quarter in QUARTERS]
LOG_STDS = [quarter / 4 for quarter in QUARTERS]
LOG_TWO_PI = np.log(2 * np.pi)


def log_softmax(logits: Array, mask: Array, temperature: float) -> Array:
    """Log-probabilities over the legal actions. The others get 0, so that p * log p needs no guard.

    >>> np.exp(log_softmax(np.log([[1, 3, 4]]), np.array([[True, True, False]]), 1)).round(2).tolist()
    [[0.25, 0.75, 1.0]]
    """
    scaled = np.where(mask, logits / temperature, -np.inf)
    return np.where(mask, scaled - np.logaddexp.reduce(scaled, axis=1, keepdims=True), 0)


def _gaussian_kl(distance: Array, first_std: Array, second_std: Array) -> Any:
    """KL(first || second) for each row, where the means lie `distance` apart."""
    spread = (first_std**2 + distance**2) / second_std**2
    return (np.log(second_std / first_std) + (spread - 1) / 2).sum(axis=1)


def _read_log_probs(result: Any, case: Case) -> Any:
    shape = case["actions"].shape
    if shape[1] > 1 and to_numpy(result).shape == shape:
        return to_numpy(result).sum(axis=1), result
    return result


def _values_only(case: Case, asked: set[str]) -> tuple[Case, list[str]]:
    return case, ["Gradients: only the values are compared, so a stray detach or stop_gradient passes."]


STEPS: dict[str, Callable[..., Any]] = {
    "weights": lambda terms: 1 / len(terms),
    "entropy": losses.MEAN_STEPS["loss"],
    "kl": losses.MEAN_STEPS["loss"],
}
CATEGORICAL_STEPS: dict[str, Callable[..., Any]] = STEPS | {
    "mask": losses.MEAN_STEPS["mask"],
    "actions": lambda mask, preferences: np.where(mask, preferences, -np.inf).argmax(axis=1),
    "logs": log_softmax,
    "old_logs": lambda old_logits, mask, temperature: log_softmax(old_logits, mask, temperature),
    "probs": lambda logs, mask: mask * np.exp(logs),
    "old_probs": lambda old_logs, mask: mask * np.exp(old_logs),
}
GAUSSIAN_STEPS = STEPS | {
    "std": lambda log_std: np.exp(log_std),
    "old_std": lambda old_log_std: np.exp(old_log_std),
    "terms": lambda parts: parts.sum(axis=1),
}

CATEGORICAL_LOG_PROB = Formula(
    name="categorical_log_prob",
    needs=("logits", "actions"),
    extras=("probs", "mask", "temperature"),
    outputs=("log_probs",),
    steps={**CATEGORICAL_STEPS, "log_probs": lambda logs, actions: logs[np.arange(len(logs)), actions]},
    axes=("sample", "action"),
    grids={"kept": MOSTLY, "logits": EIGHTHS, "preferences": QUARTERS},
    scalars={"temperature": (1.0, 2.0)},
    neutral=losses.RATIOS.neutral | {"temperature": 1},
    hide=_values_only,
)
GAUSSIAN_LOG_PROB = Formula(
    name="gaussian_log_prob",
    needs=("mean", "log_std", "actions"),
    extras=("std",),
    outputs=("log_probs", "by_dimension"),
    steps=GAUSSIAN_STEPS
    | {
        "parts": lambda actions, mean, std, log_std: (
            -(((actions - mean) / std) ** 2 + LOG_TWO_PI) / 2 - log_std
        ),
        "log_probs": lambda terms: terms,
        "by_dimension": lambda parts: np.full(parts.shape, np.nan),  # expected of no one
    },
    axes=("sample", "dimension"),
    grids={"mean": EIGHTHS, "log_std": LOG_STDS, "actions": EIGHTHS},
    hide=_values_only,
    read=_read_log_probs,
)
LOG_PROBS = [CATEGORICAL_LOG_PROB, GAUSSIAN_LOG_PROB]

CATEGORICAL_ENTROPY = replace(
    CATEGORICAL_LOG_PROB,
    name="categorical_entropy",
    needs=("logits",),
    outputs=("entropy",),
    steps={
        **CATEGORICAL_STEPS,
        "terms": lambda probs, logs: -(probs * logs).sum(axis=1),
        "slopes": lambda probs, logs, terms, temperature: -probs * (logs + terms[:, None]) / temperature,
        "logits_gradient": lambda weights, slopes: weights * slopes,
    },
    differentiated=("logits",),
    hide=losses.RATIOS.hide,
    variants=[],
)
GAUSSIAN_ENTROPY = Formula(
    name="gaussian_entropy",
    needs=("log_std",),
    extras=("std", "mean"),
    outputs=("entropy",),
    steps=GAUSSIAN_STEPS
    | {
        "parts": lambda log_std: (LOG_TWO_PI + 1) / 2 + log_std,
        "slopes": lambda log_std: np.ones_like(log_std),
        "log_std_gradient": lambda weights, slopes: weights * slopes,
    },
    axes=GAUSSIAN_LOG_PROB.axes,
    grids=GAUSSIAN_LOG_PROB.grids,
    differentiated=("log_std",),
)
SAMPLED_ENTROPY = replace(
    losses.RATIOS,
    name="sampled_entropy",
    needs=("log_probs",),
    extras=("mask",),
    outputs=("entropy",),
    steps=STEPS
    | losses.RATIO_STEPS
    | {
        "terms": lambda log_probs: -log_probs,
        "slopes": lambda: -1,
        "log_probs_gradient": lambda weights, slopes: weights * slopes,
    },
    differentiated=("log_probs",),
    variants=[],
)
ENTROPIES = [CATEGORICAL_ENTROPY, GAUSSIAN_ENTROPY, SAMPLED_ENTROPY]


def _as_loss(entropy: Formula) -> Formula:
    """The term that a loss adds for an entropy bonus, -entropy_coef * entropy. It shares the variants."""
    gradient = f"{entropy.differentiated[0]}_gradient"
    return replace(
        entropy,
        name=f"{entropy.name}_loss",
        extras=(*entropy.extras, "entropy_coef"),
        outputs=("loss",),
        steps={
            **entropy.steps,
            "loss": lambda entropy, entropy_coef: -entropy_coef * entropy,
            gradient: lambda weights, slopes, entropy_coef: -entropy_coef * weights * slopes,
        },
        scalars={**entropy.scalars, "entropy_coef": (1.0, 0.5)},
        neutral=entropy.neutral | {"entropy_coef": 1},
    )


ENTROPY_LOSSES = [_as_loss(entropy) for entropy in ENTROPIES]

SAMPLED_KL = replace(
    losses.RATIOS,
    name="sampled_kl",
    extras=("ratios", "mask"),
    outputs=("kl",),
    steps=STEPS | losses.RATIO_STEPS | {"terms": lambda ratios, log_ratios: ratios - 1 - log_ratios},
    variants=[],
)
CATEGORICAL_KL = replace(
    CATEGORICAL_LOG_PROB,
    name="categorical_kl",
    needs=("logits", "old_logits"),
    extras=(*CATEGORICAL_LOG_PROB.extras, "old_probs"),
    outputs=("kl",),
    steps={
        **CATEGORICAL_STEPS,
        "terms": lambda old_probs, old_logs, logs: (old_probs * (old_logs - logs)).sum(axis=1),
        "reverse": lambda probs, logs, old_logs: (probs * (logs - old_logs)).sum(axis=1),
    },
    grids={**CATEGORICAL_LOG_PROB.grids, "old_logits": EIGHTHS},
    variants=[],
)
GAUSSIAN_KL = Formula(
    name="gaussian_kl",
    needs=("mean", "log_std", "old_mean", "old_log_std"),
    extras=("std", "old_std"),
    outputs=("kl",),
    steps=GAUSSIAN_STEPS
    | {
        "terms": lambda mean, std, old_mean, old_std: _gaussian_kl(mean - old_mean, old_std, std),
        "reverse": lambda mean, std, old_mean, old_std: _gaussian_kl(mean - old_mean, std, old_std),
    },
    axes=GAUSSIAN_LOG_PROB.axes,
    grids={"mean": EIGHTHS, "old_mean": EIGHTHS, "log_std": LOG_STDS, "old_log_std": LOG_STDS},
    hide=_values_only,
)
KLS = [SAMPLED_KL, CATEGORICAL_KL, GAUSSIAN_KL]

# On samples from the policy, the gradient of KL(policy || reference) is that of log_ratio^2 / 2.
KL_LOSS = replace(
    SAMPLED_ENTROPY,
    name="kl_loss",
    needs=("log_probs", "ref_log_probs"),
    extras=("kl", "kl_coef", "policy_loss", "mask"),
    outputs=("loss",),
    steps=STEPS
    | losses.RATIO_STEPS
    | {
        "ref_log_probs": lambda old_log_probs: old_log_probs,
        "terms": lambda log_ratios: log_ratios**2 / 2,
        "slopes": lambda log_ratios: log_ratios,
        "k3": lambda log_ratios: np.expm1(-log_ratios) + log_ratios,
        "loss": lambda policy_loss, kl_coef, kl: policy_loss + kl_coef * kl,
        "log_probs_gradient": lambda kl_coef, weights, slopes: kl_coef * weights * slopes,
    },
    scalars={"kl_coef": (1.0, 0.5), "policy_loss": (0.0, 1.0)},
    neutral=losses.RATIOS.neutral | {"kl_coef": 1, "policy_loss": 0},
    variants=[],
)


@fault(CATEGORICAL_LOG_PROB, CATEGORICAL_ENTROPY, CATEGORICAL_KL)
def mask_missing_in_update(mask: Array, actions: Array) -> Changes:
    """The action mask is ignored, so these are not the probabilities that the actions were drawn with.

    Fix: store the mask with each step, and apply it to the logits wherever they are used.
    """
    yield {"mask": np.ones_like(mask), "actions": actions}


@fault(CATEGORICAL_LOG_PROB, CATEGORICAL_ENTROPY, CATEGORICAL_KL)
def sampler_scorer_mismatch() -> Changes:
    """The temperature is ignored, so actions are scored by another distribution than they were drawn from.

    Fix: divide the logits by the same temperature when sampling and when scoring.
    """
    yield {"temperature": 1}


@fault(CATEGORICAL_ENTROPY)
def masked_entropy_nan(terms: Array, slopes: Array, mask: Array) -> Changes:
    """A masked action has a log-probability of -inf, and 0 * -inf is NaN, in the entropy or in its gradient.

    Fix: replace the log-probabilities of masked actions by 0 before multiplying.
    """
    spoiled: Any = ~mask.all(axis=1)
    for entropies in (np.where(spoiled, np.nan, terms), terms):
        for reached in (mask, True):  # whether the NaN gets back to the masked logits too
            yield {"terms": entropies, "slopes": np.where(spoiled[:, None] & reached, np.nan, slopes)}


@fault(GAUSSIAN_LOG_PROB)
def clipped_action_stored(actions: Array) -> Changes:
    """The action is clipped to [-1, 1] before it is scored, so it is not the one that was drawn.

    Fix: store and score the sampled action; clip only the copy that goes to the environment.
    """
    yield {"actions": np.clip(actions, -1, 1)}


@fault(GAUSSIAN_LOG_PROB)
def std_as_variance(std: Array, log_std: Array) -> Changes:
    """The standard deviation is used where the variance belongs.

    Fix: divide the squared distance by 2 * std^2, and subtract log(std).
    """
    yield {"std": np.sqrt(std)}
    yield {"log_std": log_std / 2}


@convention(GAUSSIAN_LOG_PROB)
def tanh_correction(parts: Array, actions: Array) -> Changes:
    """The density is that of tanh(action). That is right only if the rollout and the update both use it."""
    yield {"parts": parts + 2 * np.log(np.cosh(actions))}


@convention(GAUSSIAN_LOG_PROB)
def log_prob_per_dimension(parts: Array) -> Changes:
    """Each dimension keeps its own log-probability, and so gets its own clipped ratio. As in ML-Agents."""
    yield {"by_dimension": parts}


@fault(GAUSSIAN_ENTROPY)
def gaussian_entropy(log_std: Array) -> Changes:
    """The log of the standard deviation enters the entropy wrongly: squared, halved or doubled.

    Fix: each dimension adds log(std) + log(2 * pi * e) / 2.
    """
    constant = (LOG_TWO_PI + 1) / 2
    yield {"parts": constant + log_std**2 / 2, "slopes": log_std}
    yield {"parts": constant + log_std / 2, "slopes": 0.5}
    yield {"parts": constant + log_std * 2, "slopes": 2}
    yield {"parts": (constant + log_std) * 2, "slopes": 2}


@convention(GAUSSIAN_ENTROPY)
def entropy_per_dimension(parts: Array) -> Changes:
    """The entropy is averaged over the action's dimensions, as in ML-Agents. Stable-Baselines3 sums it."""
    yield {"weights": 1 / parts.size}


fault(SAMPLED_ENTROPY, SAMPLED_KL, KL_LOSS)(losses.padding_in_mean)


@fault(*ENTROPIES)
def entropy_sign(weights: Array) -> Changes:
    """The entropy has the wrong sign, so the bonus makes the policy less random. check_entropy expects the
    entropy, and check_entropy_loss the term that is added to the loss.

    Fix: entropy = -mean(log_probs), and loss = policy loss - entropy_coef * entropy.
    """
    yield {"weights": -weights}


@convention(CATEGORICAL_KL, GAUSSIAN_KL)
def kl_reversed(reverse: Array) -> Changes:
    """This is KL(new || old), as Brax logs it. RLlib has KL(old || new)."""
    yield {"terms": reverse}


@convention(SAMPLED_KL)
def negative_kl_early_stop(log_ratios: Array) -> Changes:
    """The estimate is k1, mean(-log ratio). As in Spinning Up and TorchRL. It can be negative, so an early
    stop may miss a large move; k3, mean(ratio - 1 - log ratio), cannot."""
    yield {"terms": -log_ratios}


@convention(SAMPLED_KL)
def kl_k2(log_ratios: Array) -> Changes:
    """The estimate is k2, mean(log ratio^2) / 2. As in baselines and TRL."""
    yield {"terms": log_ratios**2 / 2}


@fault(KL_LOSS)
def kl_estimator_as_loss(log_ratios: Array, k3: Array) -> Changes:
    """An estimate of the KL is differentiated, which does not give the KL's gradient: that of k1 averages
    to 0, and that of k3 follows the opposite KL. Some libraries keep this knowingly.

    Fix: use k2, (log_probs - ref_log_probs)^2 / 2, or put the penalty in the reward.
    """
    yield {"terms": log_ratios, "slopes": 1}
    yield {"terms": k3, "slopes": -np.expm1(-log_ratios)}


@convention(KL_LOSS)
def kl_straight_through(log_ratios: Array, k3: Array, log_probs: Array) -> Changes:
    """The value is k1, k3 or a surrogate, and the gradient is that of k2, which is the right one."""
    for terms in (log_ratios, k3, log_ratios * log_probs):
        yield {"terms": terms}


@fault(*KLS, KL_LOSS)
def kl_against_itself() -> Changes:
    """The KL is always 0: the policy is compared with itself.

    Fix: copy the old distribution's parameters before the network runs again.
    """
    yield {"weights": 0}


@fault(*KLS, KL_LOSS)
def kl_sign(weights: Array) -> Changes:
    """The KL has the wrong sign, so a penalty rewards drifting away.

    Fix: add kl_coef * KL to the loss, and check the order of the two distributions.
    """
    yield {"weights": -weights}


fault(*ENTROPIES, KL_LOSS)(losses.gradient_missing)
