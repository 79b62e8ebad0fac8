"""The updates that an adapter is asked to run. B is the number of samples, D = 4 and K = 3."""

import math
import random
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import Env, spaces

from refppo.oracle.formula import Array
from refppo.oracle.formulas.distributions import CATEGORICAL_LOG_PROB, GAUSSIAN_LOG_PROB
from refppo.oracle.options import check_choice

SAMPLES, FEATURES, OUTPUTS = 16, 4, 3
# The last feature's gradients are about as small as Adam's epsilon, so its weights show which that is.
FEATURE_SCALES = (2, 2, 2, 1e-6)
# These give batches that reach every branch of every clip, and stay off their boundaries at every step.
SEEDS = {"categorical": 1254, "masked": 578, "gaussian": 1863}
STEEP = 1024  # larger observations and smaller weights give the same outputs, and a larger gradient
ACTOR = ("actor", "log_std")  # how the names of its weights begin
COLUMNS = ("observations", "actions", "mask", "old_outputs", "old_log_probs", "old_values", "advantages")


@dataclass
class UpdateCase:
    """One update of a linear actor and a linear critic. Numbers are float32."""

    weights: dict[str, Array]  # actor_weight [K, D], actor_bias, critic_weight [1, D], critic_bias, log_std
    old_weights: dict[str, Array]  # those that acted, and gave the three old_ arrays
    observations: Array  # [B, D]
    actions: Array  # [B] indices, or [B, K] numbers
    mask: Array  # [B, K], true for a legal action
    old_outputs: Array  # [B, K] logits or means
    old_log_probs: Array  # [B]
    old_values: Array  # [B]
    advantages: Array  # [B], not standardised
    minibatch_size: int = SAMPLES
    epochs: int = 1
    optimizer: str = "SGD"
    learning_rate: float = 0.1
    # These differ from every library's defaults, so that a setting which the adapter forgets shows.
    clip_range: float = 0.25
    value_coef: float = 0.7
    entropy_coef: float = 0.0
    max_grad_norm: float = 1e6

    @property
    def returns(self) -> Array:
        returns: Array = self.advantages + self.old_values
        return returns

    @property
    def batch_size(self) -> int:
        return len(self.advantages)

    @property
    def discrete(self) -> bool:
        return self.actions.ndim == 1

    @property
    def environment(self) -> Env[Array, Any]:
        return Spaces(self.discrete)


class Spaces(Env[Array, Any]):
    """For libraries that build their networks from an environment. It can be reset, but not stepped."""

    def __init__(self, discrete: bool) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (FEATURES,))
        self.action_space = spaces.Discrete(OUTPUTS) if discrete else spaces.Box(-1, 1, (OUTPUTS,))

    def reset(self, **ignored: Any) -> tuple[Array, dict[str, Any]]:
        return np.zeros(FEATURES, np.float32), {}


def linear(weights: dict[str, Array], network: str, observations: Array) -> Any:
    """The actor's outputs [B, K] or the critic's [B, 1]."""
    return observations @ weights[f"{network}_weight"].T + weights[f"{network}_bias"]


def make_cases(policy: str) -> dict[str, UpdateCase]:
    """The cases by name. Each tries one thing beyond the first, so that it can be left out alone."""
    check_choice("policy", policy, SEEDS)
    plain = _plain(policy)

    def nearer(times: int) -> dict[str, Array]:
        return {name: old + (plain.weights[name] - old) / times for name, old in plain.old_weights.items()}

    def first(samples: int, minibatch_size: int) -> UpdateCase:
        columns = {name: getattr(plain, name)[:samples] for name in COLUMNS}
        # Near the old weights and in short steps, since a sample that is clipped looks like one left out.
        return replace(
            plain, **columns, weights=nearer(32), minibatch_size=minibatch_size, learning_rate=0.005
        )

    def fresh(rows: Array, advantages: Array, **settings: Any) -> UpdateCase:
        """At the weights that acted, so no clip is reached. A critic of zeros shows its smallest move."""
        columns = {name: getattr(plain, name)[rows] for name in COLUMNS}
        columns |= {"advantages": advantages, "old_values": np.zeros_like(advantages)}
        weights = {name: old * name.startswith(ACTOR) for name, old in plain.old_weights.items()}
        return replace(plain, **columns, weights=weights, old_weights=deepcopy(weights), **settings)

    def faint(samples: int, **settings: Any) -> UpdateCase:
        """With returns so small that no value clip ends the critic's moves."""
        return fresh(np.arange(samples), plain.advantages[:samples] / 64, **settings)

    def shrunk(weights: dict[str, Array]) -> dict[str, Array]:
        return {name: array / STEEP if name.endswith("weight") else array for name, array in weights.items()}

    def paired(share: float) -> UpdateCase:
        """Each sample twice, so that the second undoes this share of the first one's gradient."""
        half = plain.advantages[: SAMPLES // 2] / 4
        rows = np.tile(range(len(half)), 2)
        return fresh(rows, np.append(half, -share * half), learning_rate=16)

    return {
        "plain": plain,
        "large": replace(plain, advantages=16 * plain.advantages),
        "entropy": replace(plain, entropy_coef=0.3),
        "clipping": replace(plain, max_grad_norm=0.125),
        "epochs": replace(plain, epochs=3),
        "adam_step": replace(plain, optimizer="Adam"),
        "adam": replace(plain, epochs=3, optimizer="Adam"),
        # So few samples that every way to shuffle them can be tried.
        "minibatches": first(4, 2),
        "adam_minibatches": replace(first(4, 2), optimizer="Adam", entropy_coef=0.3),
        "remainder": first(3, 2),
        "one_sample": first(1, 1),
        # Steps so short that their order does not matter, and then so long that it leaves a trace.
        "coverage": faint(SAMPLES, minibatch_size=4, learning_rate=1e-7),
        "shuffling": faint(SAMPLES, minibatch_size=4, learning_rate=0.02),
        "reshuffling": faint(4, minibatch_size=2, learning_rate=0.02, epochs=10),
        # For literals: only the entropy has a gradient; the gradient is below any limit, or above any.
        "balanced": paired(1),
        "gentle": paired(7 / 8),
        "near": replace(plain, weights=nearer(3)),  # its ratios lie between the usual clip ranges
        "steep": replace(
            plain,
            observations=STEEP * plain.observations,
            weights=shrunk(plain.weights),
            old_weights=shrunk(plain.old_weights),
        ),
    }


def _plain(policy: str) -> UpdateCase:
    # Unlike NumPy's generators, this one gives the same numbers in every version.
    generator = random.Random(SEEDS[policy])

    def draw(scale: Any, *shape: int) -> Array:
        numbers = [generator.uniform(-1, 1) for _ in range(math.prod(shape))]
        return np.array(scale * np.reshape(numbers, shape), np.float32)

    shapes: dict[str, tuple[int, ...]] = {"actor_weight": (OUTPUTS, FEATURES), "actor_bias": (OUTPUTS,)}
    shapes |= {"critic_weight": (1, FEATURES), "critic_bias": (1,)}
    shapes |= {"log_std": (OUTPUTS,)} if policy == "gaussian" else {}
    old_weights = {name: draw(0.5, *shape) for name, shape in shapes.items()}
    drift = 0.25 if policy == "gaussian" else 0.5  # three Gaussians move a ratio further than one choice
    weights = {name: old_weights[name] + draw(drift, *shape) for name, shape in shapes.items()}
    observations, noise = draw(FEATURE_SCALES, SAMPLES, FEATURES), draw(1.5, SAMPLES, OUTPUTS)
    outputs = linear(old_weights, "actor", observations)
    mask = (noise != noise.min(axis=1, keepdims=True)) | (policy != "masked")
    if policy == "gaussian":
        actions = outputs + noise
        scored = {"mean": outputs, "log_std": old_weights["log_std"], "actions": actions}
        log_probs = GAUSSIAN_LOG_PROB.compute("log_probs", scored)
    else:
        actions = noise.argmax(axis=1)
        scored = {"logits": outputs, "mask": mask, "actions": actions}
        log_probs = CATEGORICAL_LOG_PROB.compute("log_probs", CATEGORICAL_LOG_PROB.neutral | scored)
    return UpdateCase(
        weights,
        old_weights,
        observations,
        actions,
        mask,
        outputs,
        log_probs.astype(np.float32),
        linear(old_weights, "critic", observations).ravel(),
        draw(4, SAMPLES),
    )
