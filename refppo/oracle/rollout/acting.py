"""What the policy did: its actions, their probabilities, its memory, and the environments' seeds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from refppo.oracle.formula import Array
from refppo.oracle.formulas.distributions import mask_missing_in_update
from refppo.oracle.report import Report
from refppo.oracle.rollout.alignment import Rollout, previous
from refppo.oracle.rollout.findings import TOLERANCE, found, sign_of
from refppo.oracle.rollout.script import CHOICES, HIGH, LOW

LOOSE = 10 * TOLERANCE  # for a density that may have been through tanh and back
FLAT_POLICY = "Dropout, temperature and memory in the first ratio: the policy is too near uniform."


@sign_of("fault")
def same_seed_everywhere(rollout: Rollout) -> Array:
    """Two episodes drew the same random numbers, so the environments repeat each other or themselves.

    Fix: give each environment a seed of its own, such as seed + i, and only at its first reset.
    """
    luck, begun = rollout.truth["luck"], rollout.cells - rollout.truth["step"]
    _, earliest, kinds = np.unique(luck, return_index=True, return_inverse=True)
    repeated: Array = begun != begun.flat[earliest[kinds]].reshape(begun.shape)
    return repeated


def check_seeds(rollout: Rollout) -> Report:
    if (repeated := same_seed_everywhere(rollout)).any():
        example = rollout.example(repeated, first_random_number=rollout.truth["luck"])
        return found(same_seed_everywhere, example) + Report(checked=["seeds"])
    if rollout.cells.shape[1] == 1:
        return Report(not_checked=["seeds: the rows are from one environment."])
    return Report(checked=["seeds"])


@sign_of("fault")
def mask_ignored_when_acting(rollout: Rollout) -> Array:
    """An environment was sent an action that its mask forbade.

    Fix: sample under the mask that came with the observation in hand, which after a reset is the reset's.
    """
    taken = rollout.truth["actions"] == np.arange(CHOICES)
    illegal: Array = rollout.judged & ~(taken & rollout.truth["legal"]).any(axis=2)
    return illegal


def check_choices(rollout: Rollout) -> Report:
    stored, sent = rollout.stored["actions"], rollout.truth["actions"].squeeze(2)
    if (wrong := rollout.judged & (stored != sent)).any():
        rollout.refuse_if_mostly("actions", wrong)
        return found(None, rollout.contrast("actions", wrong, stored, sent))
    if (illegal := mask_ignored_when_acting(rollout)).any():
        return found(
            mask_ignored_when_acting, rollout.example(illegal, sent=sent, legal=rollout.truth["legal"])
        )
    return Report()


@sign_of("fault")
def clipped_action_stored(actions: Array) -> Array:
    """Stored actions lie exactly on a bound, where no sample falls. So they were clipped, and the update
    scores actions that were never drawn.

    Fix: store and score the sampled action; clip only the copy that goes to the environment.
    """
    on_bound: Array = ((actions == LOW) | (actions == HIGH) | (np.abs(actions) == 1)).any(axis=2)
    return on_bound


@sign_of("fault")
def squashed_not_rescaled(sent: Array) -> bool:
    """The actions are squeezed into [-1, 1] and sent as they are, so part of the range is out of reach.

    Fix: send low + (action + 1) * (high - low) / 2.
    """
    # A narrow Gaussian stays inside too, but does not crowd the edge as well.
    return bool(np.abs(sent).max() <= 1 and (np.abs(sent) > 3 / 4).sum() > max(sent.size / 6, 10))


def check_controls(rollout: Rollout) -> Report:
    """A Box action may be stored in the environment's units, in [-1, 1], before a tanh, or in [0, 1]."""
    judged, stored = rollout.judged, rollout.stored["actions"]
    sent = rollout.truth["actions"].clip(LOW, HIGH)

    def misses(*readings: Array) -> Array:
        """Where the best of some readings of the stored action is not what was sent."""
        close = [np.isclose(meant.clip(LOW, HIGH), sent, atol=TOLERANCE).all(axis=2) for meant in readings]
        return min((judged & ~each for each in close), key=np.sum)

    squeezed = [np.tanh(stored), stored.clip(-1, 1)]
    shares = [stored, *((action + 1) / 2 for action in squeezed)]
    right = [stored, *(LOW + share * (HIGH - LOW) for share in shares)]
    shown, report = {"stored": stored, "sent": rollout.truth["actions"]}, Report()
    if (wrong := misses(*right, *squeezed)).any():
        rollout.refuse_if_mostly("actions", wrong)
        return found(None, rollout.example(wrong, **shown))
    if misses(*right).any() or squashed_not_rescaled(sent[judged]):
        report += found(squashed_not_rescaled, rollout.example(judged, **shown))
    if (clipped := judged & clipped_action_stored(stored)).sum() > 1:  # one may be chance, in float32
        report += found(clipped_action_stored, rollout.example(clipped, **shown))
    return report


@sign_of("fault")
def replay_resets_early(rollout: Rollout, onsets: Array) -> bool:
    """The numbers first go wrong on an episode's last step: the memory is cleared there, one step early.

    Fix: clear the memory before step t where episode_starts[t], which is dones[t - 1].
    """
    return bool(rollout.truth["dones"][onsets].all())


@sign_of("fault")
def memory_outlives_episode(rollout: Rollout, onsets: Array) -> bool:
    """The numbers first go wrong on the first step of a new episode: the last one's memory is still there.

    Fix: clear the memory where an episode starts, both when acting and when learning.
    """
    return not rollout.truth["step"][onsets].any()


def memory_fault(rollout: Rollout, wrong: Array) -> Callable[..., Any] | None:
    """The fault that would begin where each environment goes wrong, after it was right at first."""
    is_first = wrong & (wrong.cumsum(axis=0) == 1)
    onsets = is_first & previous(rollout.judged.cumsum(axis=0) > 0)
    signs = [sign for sign in (memory_outlives_episode, replay_resets_early) if sign(rollout, onsets)]
    # An environment that is wrong from its first step tells nothing, unless most are.
    return signs[0] if signs and 2 * onsets.sum() > is_first.sum() else None


@sign_of("fault")
def tanh_term_one_side(actions: Array, log_ratios: Array) -> bool:
    """The first ratio is off by 1 - tanh(u)^2: only one of rollout and update corrects for the squashing.

    Fix: score an action with the same function in both.
    """
    with np.errstate(all="ignore"):
        terms = [np.log(1 - squashed**2).sum(axis=1) for squashed in (np.tanh(actions), actions)]
    # The median, since libraries guard the logarithm in their own ways where tanh is near 1.
    return any(np.median(np.abs(np.abs(log_ratios) + term)) < LOOSE for term in terms)


@sign_of("fault")
def sampler_scorer_mismatch(log_ratios: Array, tolerance: float) -> Array:
    """Before any gradient step the ratio is not 1, so acting and learning use different distributions.

    Fix: look for dropout, a temperature, a normaliser that moved in between, or memory that is not restored.
    """
    return ~(np.abs(log_ratios) < tolerance)


def check_ratios(rollout: Rollout, is_continuous: bool) -> Report:
    stored, judged, legal = rollout.stored, rollout.judged, rollout.truth["legal"]
    log_ratios = stored["log_probs"] - stored["old_log_probs"]
    wrong = judged & sampler_scorer_mismatch(log_ratios, LOOSE if is_continuous else TOLERANCE)
    if not wrong.any():
        is_flat = np.std((stored["old_log_probs"] + np.log(legal.sum(axis=2)))[judged]) < LOOSE
        return Report(not_checked=[FLAT_POLICY] if is_flat else [])
    cause = memory_fault(rollout, wrong) or sampler_scorer_mismatch
    if np.array_equal(wrong, judged & ~legal.all(axis=2) & (log_ratios < 0)):
        cause = mask_missing_in_update
    if is_continuous and "actions" in stored:
        if clipped_action_stored(stored["actions"])[wrong].all():
            cause = clipped_action_stored
        if tanh_term_one_side(stored["actions"][judged], log_ratios[judged]):
            cause = tanh_term_one_side
    return found(cause, rollout.contrast("ratio", wrong, np.exp(log_ratios), wrong))
