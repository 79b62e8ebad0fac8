"""A whole update in float64, as code with the variants found so far would run it."""

from itertools import pairwise, product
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
    size, plan = case.batch_size, first_step(case, found)("epoch")
    if case.minibatch_size == size:
        return [(tuple(range(size)),)]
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
    start = vars(case) | {"found": found, "rows": rows, "all_advantages": case.advantages}
    start |= {name: getattr(case, name)[rows] for name in (*COLUMNS, "returns")}
    start |= {"last_gradients": 0, "last_moments": 0, "last_log_probs": start["old_log_probs"]}
    start["epoch"] = Part(EPOCH, found, vars(case) | {"batch_size": case.batch_size})
    start["weights"] = {name: to_numpy(array) for name, array in case.weights.items()}
    return Part(CATEGORICAL if case.discrete else GAUSSIAN, found, start | state)


def first_step(case: UpdateCase, found: Found) -> Part:
    return step(case, found, np.arange(case.batch_size), {})


def simulate(case: UpdateCase, found: Found, order: Order) -> dict[str, Array]:
    """The final weights, and the last step's gradient in each as NAME_gradient."""
    state: Case = {}
    log_probs = case.old_log_probs.copy()
    for count, rows in enumerate(map(np.array, order * case.epochs), 1):
        state |= {"count": count, "last_log_probs": log_probs[rows]}
        state, log_probs[rows] = step(case, found, rows, state)("carried")
    weights: dict[str, Array] = state["weights"]
    gradients = shaped(state["last_gradients"], weights)
    return weights | {f"{name}_gradient": array for name, array in gradients.items()}
