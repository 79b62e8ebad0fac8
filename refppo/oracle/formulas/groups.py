"""Advantages with no critic: each of B responses is compared with the others to the same prompt.

The definition is GRPO's (Shao et al. 2024): (reward - the group's mean) / (the group's std + epsilon).
`peers` and `scale_peers` are [B, B]: row i marks the responses that give i its baseline, and its scale.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from refppo.oracle.cases import MOSTLY, QUARTERS
from refppo.oracle.formula import (
    Array,
    Case,
    Changes,
    Draw,
    Formula,
    convention,
    fault,
    noting_asked,
    setting,
)
from refppo.oracle.formulas.advantages import CLIP_BOUNDS, input_clipped
from refppo.oracle.formulas.rounding import if_rounded
from refppo.oracle.frameworks import to_numpy

NAME = "group_advantages"
EPSILON = 1e-6
EPSILONS = (1e-12, 1e-9, 1e-8, 1e-5, 1e-4, 1e-3, 0.03, 0.1)
FLOORS = (1e-12, 1e-8, 1e-6, 1e-4, 1e-2)
TIES = (0.35, 0.7, 0.1, 0.95)  # eight of each have a mean in float32 that is not quite the number
MOST_RESIDUE = 0.1  # of an advantage that should be 0, beyond which it competes with real ones


@convention(NAME)
def grpo() -> None:
    """Each reward is standardised within its group (Shao et al. 2024). The variance divides by G - 1."""


def _group_ids(draws: Array, group_size: int, asked: Collection[str]) -> Array:
    if "group_ids" not in asked:
        return np.arange(len(draws)) // group_size
    if "group_size" in asked:
        return np.argsort(np.lexsort([draws])) // group_size  # lexsort is stable
    return np.unique(draws, return_inverse=True)[1]


def _mask(kept: Array, group_ids: Array, asked: Collection[str]) -> Array:
    """Responses are dropped only from a group that keeps three, so that each has two to be compared with."""
    mask: Array = kept | (np.bincount(group_ids, kept)[group_ids] < 3) | ("mask" not in asked)
    return mask


def _mean(numbers: Array, peers: Array) -> Array:
    """Taken as a distance from each number itself, so that it is exact in a tie, and for one with no peer."""
    means: Array = numbers + (peers * (numbers - numbers[:, None])).sum(axis=1) / peers.sum(axis=1).clip(1)
    return means


def _variance(numbers: Array, peers: Array, correction: int) -> Array:
    """Over each row's peers, which may be counted several times. Taken by pairs, to be exact in a tie."""
    squares = (numbers - numbers[:, None]) ** 2
    over_pairs = (peers @ squares * peers).sum(axis=1) / 2
    counts = peers.sum(axis=1)
    return np.where(counts > 1, over_pairs / (counts * (counts - correction)), 0)


def _is_lone(labels: Array) -> Array:
    is_lone: Array = np.bincount(labels)[labels] == 1
    return is_lone


def _case(groups: ArrayLike, stage: int) -> Case:
    """Each row of `groups` holds the rewards of one group."""
    table = np.asarray(groups, float)
    places, size = np.arange(table.size), table.shape[1]
    grids = {"rewards": table.ravel(), "draws": places // size, "extra_tokens": places % 3}
    return grids | {"kept": np.full(table.size, True), "size": size, "stage": stage}


def _designed(draw: Draw) -> Iterator[Case]:
    usual = np.array([[0, 2, 3, -4], [1, 4, 4, -2], [-4, -0.5, 2.5, 0]])
    places = np.arange(usual.size)
    one_token_each = {"extra_tokens": np.zeros_like(places)}
    # The method comes first, with a tolerance that no epsilon exceeds.
    for groups in (usual, usual.reshape(6, 2)):
        yield _case(groups, -6) | one_token_each | {"tolerance": 0.05}
    # Then standard deviations about as small as an epsilon, beside an ordinary group.
    for small in (1e-1, 1e-3, 1e-5, 1e-7):
        yield _case([usual[0], *(small * usual[1:])], -5) | one_token_each
    yield _case([[1, 1, 1, 1 + 1 / 128]], -4) | {"tolerance": 1e-3}  # too close for bfloat16
    yield _case(usual, -3) | {"draws": places % len(usual)}  # interleaved
    yield _case(usual, -2) | {"draws": np.arange(3).repeat([4, 3, 5]), "kept": places % 7 > 0}  # uneven
    yield _case([[0, 1, 0.5, 2]], -1) | {"draws": np.arange(4) // 3}  # a group of one


def _hard(draw: Draw) -> Iterator[Case]:
    yield _case([[64, *[0] * 14, -1]], 1)  # beyond the usual clips
    yield _case([[1, 1, 1, 1], [0, 0, 0, 0], [0, 1, 0, 2]], 2)  # ties with an exact mean
    # All responses but one tie too, which matters where each is compared with the others alone.
    ties, lone_misses = np.outer(TIES, np.ones(8)), np.outer(TIES, np.arange(8) > 0)
    yield _case([*ties, *lone_misses], 3) | {"tolerance": 2e-3, "rounds": True}


def _flat(result: Any, case: Case) -> Any:
    first, *others = result if isinstance(result, tuple) else [result]
    return (to_numpy(first).ravel() if "grouped_rewards" in case["asked"] else first), *others


GROUPS = Formula(
    name=NAME,
    needs=("rewards", "group_ids"),
    extras=("group_size", "mask", "lengths"),
    outputs=("advantages",),
    steps={
        "is_valid": lambda rewards: len(rewards) > 1,
        "group_size": lambda rewards, size: len(rewards) if len(rewards) % size else size,
        "group_ids": _group_ids,
        "grouped_rewards": lambda rewards, group_size: rewards.reshape(
            len(rewards) // group_size, group_size
        ),
        "lengths": lambda extra_tokens: extra_tokens + 1,
        "mask": _mask,
        "judged": lambda mask: mask,
        "unbounded": lambda rewards: {"rewards": rewards},
        "counted": lambda mask: mask,
        "labels": lambda group_ids: group_ids,  # the groups as the code under test forms them
        "peers": lambda labels, counted: (labels[:, None] == labels) & counted,
        "is_lone": _is_lone,
        "is_defined": lambda: True,
        "rounds": lambda: False,
        "is_compared": lambda: True,
        "baseline": lambda rewards, peers, is_compared: np.where(is_compared, _mean(rewards, peers), 0),
        "centered": lambda rewards, baseline: rewards - baseline,
        "scale_peers": lambda peers: peers,
        "correction": lambda: 1,
        "variance": lambda rewards, scale_peers, correction: _variance(rewards, scale_peers, correction),
        "epsilon": lambda: EPSILON,
        "guard": lambda epsilon: lambda variance: np.sqrt(variance) + epsilon,
        "divisor": lambda guard, variance, is_compared: np.where(is_compared, guard(variance), 1),
        "bound": lambda: np.inf,
        "clipped": lambda centered, divisor, bound: np.clip(centered / divisor, -bound, bound),
        "advantages": lambda clipped, is_defined: np.where(is_defined, clipped, np.nan),
        "tied": lambda variance: variance == 0,  # the advantages that a rounding in a tie can reach
        "batch": lambda counted: np.tile(counted, (len(counted), 1)),
        "method": lambda: grpo,
        "followed": lambda method: [method] if method else [],
    },
    axes=("response",),
    grids={"kept": MOSTLY, "extra_tokens": (0, 1, 2), "draws": range(3), "rewards": QUARTERS},
    scalars={"size": (2, 4, 3)},
    designed=_designed,
    hard=_hard,
    has_vectors=False,
    hide=noting_asked,
    read=_flat,
)
# These share its variants, and differ in how they are told the groups.
ALL = [
    GROUPS,
    replace(GROUPS, needs=("rewards", "group_size"), extras=("mask", "lengths")),
    replace(GROUPS, needs=("grouped_rewards",), extras=("group_size",)),
]
fault(GROUPS, input_bound=CLIP_BOUNDS)(input_clipped)


@fault(GROUPS)
def groups_mixed_up(group_ids: Array) -> Changes:
    """Responses are grouped by their position in the batch, which does not match the real groups. So each is
    compared with responses to other prompts.

    Fix: group by the ids. With contiguous groups, reshape to [-1, group_size], and not [group_size, -1].
    """
    places, groups = np.arange(len(group_ids)), group_ids.max() + 1
    size = len(places) // groups
    for labels in (places // size, places % groups, places % size, places // groups):
        yield {"labels": labels}
        yield {"labels": labels, "is_defined": ~_is_lone(labels)}


@fault(GROUPS)
def batch_baseline(group_ids: Array, peers: Array, batch: Array) -> Changes:
    """The mean is taken over the whole batch and not within each group, always or when the groups differ in
    size. So an easy prompt's responses are all pushed up, and a hard one's all pushed down.

    Fix: take the statistics within each group. If one baseline for the batch is intended, pass this fault's
    name to accept or expect.
    """
    yield {"labels": np.zeros_like(group_ids), "method": None}
    yield {"labels": np.zeros_like(group_ids), "method": None, "divisor": np.ones(len(group_ids))}
    yield {"peers": batch, "scale_peers": peers}
    yield {"labels": group_ids * (np.ptp(np.bincount(group_ids)) == 0)}


@convention(GROUPS)
def masked_responses_counted(mask: Array) -> Changes:
    """A response that is wholly masked still counts in its group's statistics, so it moves the advantages of
    the others. As in verl and OpenRLHF."""
    yield {"counted": np.ones_like(mask)}


@convention(GROUPS)
def lone_reward_kept(is_lone: Array) -> Changes:
    """A group of one has a baseline of 0, so its reward is its advantage. As in verl."""
    yield {"is_compared": ~is_lone}


@convention(GROUPS, advantage_bound=(1, 3, 5, 10, 50))
def advantages_clipped(advantage_bound: float) -> Changes:
    """The advantages are clipped, before any standardising over the batch. OpenRLHF does so at 10."""
    yield {"bound": advantage_bound}


@setting(GROUPS, epsilon=EPSILONS)
def own_epsilon(epsilon: float) -> Changes:
    yield {"epsilon": epsilon}


@convention(GROUPS)
def population_std() -> Changes:
    """The variance divides by the group's size G, as NumPy's and JAX's does, and not by G - 1."""
    yield {"correction": 0}


@convention(GROUPS, variance_epsilon=FLOORS)
def epsilon_under_root(variance_epsilon: float) -> Changes:
    """The divisor is sqrt(variance + epsilon). That shrinks the advantages of groups whose standard deviation
    is below sqrt(epsilon)."""
    yield {"guard": lambda variance: np.sqrt(variance + variance_epsilon)}


@convention(GROUPS, least_std=FLOORS)
def std_floor(least_std: float) -> Changes:
    """When a group's standard deviation is below some floor, the code divides by the floor instead, skips the
    division, or sets the group's advantages to 0."""
    yield {"guard": lambda variance: np.sqrt(variance).clip(least_std)}
    for otherwise in (1, np.inf):
        yield {
            "guard": lambda variance, low=otherwise: np.where(variance < least_std**2, low, np.sqrt(variance))
        }


@fault(GROUPS, least_variance=FLOORS)
def variance_floored(least_variance: float) -> Changes:
    """The epsilon is added to the standard deviation, and is also a floor under the variance. A floor of 1e-6
    on the variance is a floor of 0.001 on the standard deviation, so small differences in reward are damped.

    Fix: take the floor out, and keep the epsilon.
    """
    yield {"guard": lambda variance: np.sqrt(variance.clip(least_variance)) + least_variance}


@fault(GROUPS)
def normalise_wrong_divisor(epsilon: float) -> Changes:
    """The divisor is the variance, where it should be the standard deviation.

    Fix: take the square root.
    """
    yield {"guard": lambda variance: variance + epsilon}


@fault(GROUPS)
def statistics_tiled(baseline: Array, divisor: Array, group_ids: Array) -> Changes:
    """Responses get the wrong group's statistics. The statistics are repeated in the order 0, 1, 0, 1, but
    the groups lie in the order 0, 0, 1, 1.

    Fix: use repeat_interleave, which NumPy calls repeat, and not torch's repeat or NumPy's tile.
    """
    _, firsts = np.unique(group_ids, return_index=True)
    tiled = np.resize(firsts, len(group_ids))
    yield {"baseline": baseline[tiled], "divisor": divisor[tiled]}
    yield {"baseline": baseline[tiled]}


@convention(GROUPS)
def batch_std(batch: Array) -> Changes:
    """Each reward minus its group's mean is divided by the standard deviation of the whole batch's rewards.
    As in TRL with scale_rewards="batch"."""
    yield {"scale_peers": batch, "method": batch_std}


@convention(GROUPS)
def dr_grpo() -> Changes:
    """The advantage is the reward minus its group's mean, and is not divided by a standard deviation. As in
    Dr. GRPO (Liu et al. 2025)."""
    yield {"divisor": 1, "method": dr_grpo}


def _others(peers: Array) -> Array:
    return peers & ~np.eye(len(peers), dtype=bool)


@convention(GROUPS)
def rloo(peers: Array) -> Changes:
    """The advantage is the reward minus the mean of the group's other rewards (Ahmadian et al. 2024)."""
    yield {"peers": _others(peers), "divisor": 1, "method": rloo}


@convention(GROUPS)
def leave_one_out_std(peers: Array, guard: Callable[[Array], Array]) -> Changes:
    """Both the mean and the standard deviation are those of the group's other rewards. Where those are all
    equal, the division is skipped."""
    yield {
        "peers": _others(peers),
        "guard": lambda variance: np.where(variance, guard(variance), 1),
        "method": leave_one_out_std,
    }


@convention(GROUPS)
def opo(peers: Array, lengths: Array) -> Changes:
    """The advantage is the reward minus its group's mean, in which each response is weighted by its length.
    As in OPO, one of verl's estimators."""
    yield {"peers": peers * lengths, "divisor": 1, "method": opo}


def _whitened(numbers: Array, peers: Array, correction: int, guard: Callable[[Array], Array]) -> Array:
    whitened: Array = (numbers - _mean(numbers, peers)) / guard(_variance(numbers, peers, correction))
    return whitened


@convention(GROUPS)
def reinforce_baseline(
    centered: Array,
    bound: float,
    batch: Array,
    lengths: Array,
    correction: int,
    guard: Callable[[Array], Array],
) -> Changes:
    """Each reward minus its group's mean is standardised over the whole batch: over its responses or, if it
    takes their lengths, over its tokens. This is the baseline variant of REINFORCE++ (Hu et al. 2025)."""
    for peers in (batch, batch * lengths):
        whitened = _whitened(centered.clip(-bound, bound), peers, correction, guard)
        yield {"advantages": whitened, "method": reinforce_baseline}


@fault(GROUPS)
def normalise_one_sample(advantages: Array, is_lone: Array) -> Changes:
    """A group with one response gets an advantage of NaN, because its variance or its leave-one-out mean
    divides by G - 1, which is 0.

    Fix: give it an advantage of 0. If your groups are never uneven, take group_size too.
    """
    yield {"advantages": np.where(is_lone, np.nan, advantages)}


@convention(GROUPS)
def whitened_advantages(
    advantages: Array, batch: Array, lengths: Array, guard: Callable[[Array], Array], tied: Array
) -> Changes:
    """The group advantages are standardised once more, over the whole batch."""
    for peers, correction in product((batch, batch * lengths), (0, 1)):
        yield {"advantages": _whitened(advantages, peers, correction, guard), "tied": tied.any()}


# After the whitening, which would otherwise subtract the baseline that this says is missing.
@fault(GROUPS)
def baseline_missing(rewards: Array) -> Changes:
    """No baseline is subtracted. This also happens when tensors are used as dictionary keys, because each
    response then becomes a group of its own.

    Fix: subtract each group's mean, and convert ids to plain numbers before you use them as keys.
    """
    yield {"centered": rewards}
    yield {"advantages": rewards}


@fault(GROUPS)
def advantage_sign(advantages: Array) -> Changes:
    """The advantages have the wrong sign, so the worse responses become more likely.

    Fix: subtract the baseline from the reward.
    """
    yield {"advantages": -advantages}


@convention(GROUPS)
def tie_residue(answered: Case, advantages: Array, tied: Array, rounds: bool) -> Changes:
    """In a group of equal rewards the mean has a rounding error, which is divided by little more than the
    epsilon. So the group gets an advantage of up to 0.1 where it should get 0. To remove it, set the
    advantages to 0 where a group's largest and smallest reward are equal."""
    yours = answered.get("advantages", advantages)
    yield {
        "advantages": np.where(rounds & tied & (abs(yours - advantages) < MOST_RESIDUE), yours, advantages)
    }


@fault(GROUPS)
def tie_amplified(answered: Case, advantages: Array, tied: Array) -> Changes:
    """Where the rewards that give the standard deviation are all equal, a rounding error is divided by almost
    nothing, or 0 by 0. So a group that holds no signal gets a large advantage, or NaN.

    Fix: set the advantages to 0 where a group's largest and smallest reward are equal, or compute in float64
    with an epsilon.
    """
    yield {"advantages": np.where(tied, answered.get("advantages", advantages), advantages)}


@fault(GROUPS)
def half_precision(answered: Case, advantages: Array, rewards: Array, divisor: Array) -> Changes:
    """The statistics are computed in bfloat16 or float16. Rewards that are close to each other then share one
    rounded mean, and their advantages are far off.

    Fix: convert the rewards to float32 first.
    """
    size = np.abs(advantages) + np.abs(rewards).max() / divisor
    yield {"advantages": if_rounded(answered.get("advantages", advantages), advantages, size)}
