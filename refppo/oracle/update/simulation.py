"""A whole update in float64, as code with the variants found so far would run it."""

from itertools import count, pairwise, product
from typing import TypeAlias

import numpy as np

from refppo.oracle.formula import Array, Case
from refppo.oracle.frameworks import to_numpy
from refppo.oracle.update.cases import COLUMNS, UpdateCase
from refppo.oracle.update.step import CATEGORICAL, GAUSSIAN, Found, Part, shaped
from refppo.oracle.update.variants import EPOCH

Order: TypeAlias = tuple[tuple[int, ...], ...]  # the rows of each of an epoch's minibatches


def orders(case: UpdateCase, found: Found) -> list[Order]:
    """Every way in which a shuffle could fill the minibatches."""
    size = case.batch_size
    if case.minibatch_size == size:
        return [(tuple(range(size)),)]
    plan = first_step(case, found)("epoch")
    used, distinct, edges = plan("samples_used"), plan("all_distinct"), [None, *plan("cuts"), None]
    return sorted(
        {
            tuple(tuple(sorted(rows[start:stop])) for start, stop in pairwise(edges))
            for rows in product(range(size), repeat=used)
            if not distinct or len(set(rows[:size])) == len(rows[:size])
        }
    )


def step(case: UpdateCase, found: Found, rows: Array, state: Case) -> Part:
    """The step on these rows. `state` is what the steps before have changed."""
    formula = CATEGORICAL if case.discrete else GAUSSIAN
    start = vars(case) | {"found": found, "rows": rows, "batch": case}
    start |= {name: getattr(case, name)[rows] for name in (*COLUMNS, "returns")}
    start |= {
        "count": 1,
        "position": 0,
        "last_gradients": 0,
        "last_moments": 0,
        "last_log_probs": start["old_log_probs"],
    }
    start["epoch"] = Part(EPOCH, found.epoch, vars(case) | {"batch_size": case.batch_size})
    start["baseline_weights"] = start["epoch_weights"] = start["weights"] = _precise(case.weights)
    start["acting"] = Part(formula, (), start | {"weights": case.old_weights})
    return Part(formula, found.update, start | state)


def _precise(weights: dict[str, Array]) -> dict[str, Array]:
    return {name: to_numpy(array) for name, array in weights.items()}


def first_step(case: UpdateCase, found: Found) -> Part:
    return step(case, found, np.arange(case.batch_size), {})


def simulate(case: UpdateCase, found: Found, order: Order) -> dict[str, Array]:
    """The final weights, and the last step's gradient in each as NAME_gradient."""
    state: Case = {"weights": _precise(case.weights)}
    log_probs = to_numpy(case.old_log_probs)
    counts = count(1)
    for _ in range(case.epochs):
        state["epoch_weights"] = state["weights"]
        for position, rows in enumerate(map(np.array, order)):
            state |= {"count": next(counts), "position": position, "last_log_probs": log_probs[rows]}
            changes, log_probs[rows] = step(case, found, rows, state)("carried")
            state |= changes
    weights: dict[str, Array] = state["weights"]
    gradients = shaped(state["last_gradients"], weights)
    return weights | {f"{name}_gradient": array for name, array in gradients.items()}
