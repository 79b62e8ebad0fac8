"""What the formulas of distributions share: each sample has a term, and the result is their mean.

NAME_derivatives are those of each sample's own term, and NAME_gradient is that of the result.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from refppo.oracle.formula import Array, Case, Changes
from refppo.oracle.formulas import losses
from refppo.oracle.frameworks import to_numpy

STEPS: dict[str, Callable[..., Any]] = {
    "weights": lambda terms: 1 / len(terms),
    "upstream": lambda weights: weights,  # the gradient of the result in each term
    "entropy": losses.MEAN_STEPS["loss"],
    "kl": losses.MEAN_STEPS["loss"],
}


def read_all_pairs(result: Any, samples: int) -> Any:
    """Log-probabilities that were broadcast to [B, B] are each read as the mean of that matrix."""
    scores = to_numpy(result)
    return np.full(samples, scores.mean()) if scores.shape == (samples, samples) else result


def kl_reversed(reverse: Array, reverse_derivatives: Case) -> Changes:
    """This is KL(new || old), as Brax logs it. RLlib has KL(old || new)."""
    yield {"terms": reverse} | reverse_derivatives
