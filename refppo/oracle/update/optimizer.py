"""From a gradient to the direction of a step: clipping by the norm, then Adam. Arrays are flat.

An update goes through these steps, and the two formulas here try them one at a time.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from refppo.oracle.cases import QUARTERS
from refppo.oracle.formula import Case, Draw, Formula
from refppo.oracle.formulas.advantages import scaled

STEPS: dict[str, Callable[..., Any]] = {
    "accumulated": lambda fresh: fresh,
    "groups": lambda fresh: np.zeros(fresh.shape, int),  # the weights of one group are clipped together
    "norms": lambda accumulated, groups: np.sqrt(np.bincount(groups, accumulated**2))[groups],
    "gradients": lambda accumulated, norms, max_grad_norm: accumulated / np.maximum(norms / max_grad_norm, 1),
    "applied": lambda gradients: gradients,
    # Adam (Kingma and Ba 2015): running means of the gradient and of its square, [2, weights].
    "beta1": lambda: 0.9,
    "beta2": lambda: 0.999,
    "betas": lambda beta1, beta2: np.vstack([beta1, beta2]),
    "moments": lambda betas, last_moments, applied: (
        betas * last_moments + (1 - betas) * [applied, applied**2]
    ),
    "unbiased": lambda moments, betas, count: moments / (1 - betas**count),
    "epsilon": lambda: 1e-8,
    "divisor": lambda unbiased, epsilon: np.sqrt(unbiased[1]) + epsilon,
    "adam_direction": lambda unbiased, divisor: unbiased[0] / divisor,
}


def _near_epsilon(draw: Draw) -> list[Case]:
    """Gradients about as small as the usual epsilons, which show where that is added."""
    return [
        scaled(scaled(draw(1, 4), size, "gradient", "first_moment"), size**2, "second_moment")
        for size in (1e-8, 1e-5)
    ]


CLIPPING = Formula(
    name="gradient_clipping",
    needs=("gradient", "max_grad_norm"),
    extras=(),
    outputs=("clipped",),
    steps=STEPS | {"fresh": lambda gradient: gradient, "clipped": lambda applied: applied},
    axes=("weight",),
    grids={"gradient": QUARTERS},
    scalars={"max_grad_norm": (0.5, 5.0, 50.0)},
    designed=lambda draw: [scaled(draw(1, 4), 0, "gradient")],
)
ADAM = Formula(
    name="adam",
    needs=("weights", "gradient", "first_moment", "second_moment", "count", "learning_rate"),
    extras=("beta1", "beta2", "epsilon"),
    outputs=("new_weights", "new_first_moment", "new_second_moment"),
    steps=STEPS
    | {
        "fresh": lambda gradient: gradient,
        "applied": lambda fresh: fresh,
        "last_moments": lambda first_moment, second_moment: np.array([first_moment, second_moment]),
        "new_weights": lambda weights, learning_rate, adam_direction: (
            weights - learning_rate * adam_direction
        ),
        "new_first_moment": lambda moments: moments[0],
        "new_second_moment": lambda moments: moments[1],
    },
    axes=CLIPPING.axes,
    grids=dict.fromkeys(("weights", "gradient", "first_moment"), QUARTERS)
    | {"second_moment": [quarter for quarter in QUARTERS if quarter > 0]},
    scalars={"learning_rate": (0.5, 0.1), "count": (1, 2, 100)},
    tolerance=1e-5,
    designed=_near_epsilon,
)
