"""One epoch's minibatches: lists of indices that together use each sample once, in a new random grouping."""

from itertools import chain, combinations
from typing import Any

import numpy as np

from refppo.oracle.formula import Case, Changes, Formula, convention, fault
from refppo.oracle.frameworks import to_numpy

EPOCHS = 3
ONE_EPOCH = (
    "Whether each epoch is shuffled anew: ask for epochs, and return the minibatches of all of them in turn."
)


def _is_mixed(epoch: list[set[float]], batch_size: int) -> bool:
    """Whether neighbours share a minibatch about as seldom as by chance, as they do not in slices or strides.

    The margin is so wide that a fair shuffle exceeds it less than once in ten million times.
    """
    chance = max(map(len, epoch)) / batch_size
    distances = [abs(first - second) for rows in epoch for first, second in combinations(rows, 2)]
    together = max(distances.count(1), distances.count(len(epoch)))
    return together / sum(map(len, epoch)) < chance + 1 / 3


def _read(result: Any, case: Case) -> tuple[float, ...]:
    count, items = case["epochs"], list(result)
    is_nested = len(items) == count > 1
    minibatches = [to_numpy(rows).tolist() for rows in (chain(*items) if is_nested else items)]
    length = len(minibatches) // count
    epochs = [minibatches[number * length :][:length] for number in range(count)]
    used = [[*chain(*epoch)] for epoch in epochs]
    return (
        sum(map(len, minibatches)) / count,
        all(len(np.intersect1d(indices, range(case["batch_size"]))) == len(indices) for indices in used),
        all(_is_mixed([*map(set, epoch)], case["batch_size"]) for epoch in epochs),
        len({frozenset(map(frozenset, epoch)) for epoch in epochs}) == count,
        abs(length - case["batch_size"] / case["minibatch_size"]) < 1,
    )


def _hide(case: Case, asked: set[str]) -> tuple[Case, list[str]]:
    # Calling again would not tell: a function may seed its own generator, and give the same order each time.
    return (case | {"epochs": EPOCHS}, []) if "epochs" in asked else (case | {"epochs": 1}, [ONE_EPOCH])


MINIBATCHES = Formula(
    name="minibatches",
    needs=("batch_size", "minibatch_size"),
    extras=("epochs",),
    outputs=("samples_used", "all_distinct", "shuffled", "shuffled_anew", "right_size"),
    steps={
        "samples_used": lambda batch_size: batch_size,
        "all_distinct": lambda: True,
        "shuffled": lambda: True,
        "shuffled_anew": lambda: True,
        "right_size": lambda: True,
        "epochs": lambda: 1,
        "remainder": lambda batch_size, minibatch_size: batch_size % minibatch_size,
        "disputed": lambda remainder: remainder,  # baselines and purejaxrl refuse one
    },
    axes=(),
    grids={},
    # Large enough that drawing with replacement is all but sure to repeat a sample.
    scalars={"batch_size": (64, 100), "minibatch_size": (4, 32)},
    hide=_hide,
    read=_read,
)


@convention(MINIBATCHES)
def remainder_dropped(batch_size: int, remainder: int) -> Changes:
    """Samples that do not fill a minibatch are left out of the epoch. As in ML-Agents and rsl_rl."""
    yield {"samples_used": batch_size - remainder}


@fault(MINIBATCHES)
def minibatch_coverage(batch_size: int, minibatch_size: int) -> Changes:
    """An epoch uses some samples twice and others never, as happens when they are drawn with replacement.

    Fix: shuffle the indices once for each epoch, and slice them.
    """
    yield {"all_distinct": False}
    yield {"all_distinct": False, "samples_used": batch_size + -batch_size % minibatch_size}


@fault(MINIBATCHES)
def minibatches_not_shuffled(epochs: int) -> Changes:
    """Each minibatch is a slice or a stride of the batch: nothing is shuffled, or only the order of whole
    blocks. Neighbouring steps are correlated, so each gradient sees only a few episodes.

    Fix: permute all the indices, and then slice them. If these are sequences for a recurrent policy, check
    the function with sequences as its samples.
    """
    yield {"shuffled": False, "shuffled_anew": epochs == 1}
    yield {"shuffled": False}  # the slices begin somewhere else in each epoch


@fault(MINIBATCHES)
def shuffled_once(epochs: int) -> Changes:
    """Every epoch has the same minibatches: they are shuffled once, or with the same seed each time.

    Fix: draw a new permutation in each epoch, from one generator, or from a key that is split for each.
    """
    yield {"shuffled_anew": epochs == 1}


@fault(MINIBATCHES)
def minibatch_size_ignored() -> Changes:
    """The minibatches are not of the size asked for, as happens when minibatch_size is used as the number of
    minibatches.

    Fix: cut the shuffled indices after every minibatch_size of them. If the code takes a number of
    minibatches, pass it batch_size // minibatch_size.
    """
    yield {"right_size": False}
