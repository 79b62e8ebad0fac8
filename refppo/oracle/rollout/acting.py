"""What the policy did: its actions, their probabilities, its hidden state, and the environments' seeds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from refppo.oracle.catalogue import found
from refppo.oracle.formula import Array, Case, fault
from refppo.oracle.formulas.distributions import mask_missing_in_update
from refppo.oracle.report import Counterexample, Report
from refppo.oracle.rollout.alignment import ALWAYS_SHOWN, Rollout
from refppo.oracle.rollout.comparing import LOOSE, TOLERANCE, within
from refppo.oracle.rollout.critic import memory_lost_at_cut, memory_reset_each_step
from refppo.oracle.rollout.log import CHOICES, HIGH, LOW, Entry, Recorder

FLAT_POLICY = (
    "first_ratio: the policy is too near uniform or too near certain to show dropout, a temperature or a "
    "lost hidden state, so give its logits a size of about 1."
)
NARROW_POLICY = (
    "actions: none left [-1, 1], where a missing rescale looks like a narrow policy, so give the policy a "
    "standard deviation of 1 or more."
)
NO_LOGARITHMS = "A discrete action has a log-probability above 0, so these may be probabilities or logits."
ONE_ON_A_BOUND = "actions: one lies exactly on a bound, by chance or by clipping, so pass a longer rollout."


@fault("check_rollout")
def stepped_past_episode_end(script: Recorder, rows: Case) -> list[Entry]:
    """An environment was stepped on after its episode had ended, with no reset, and the step is trained on.

    Fix: reset where a step is terminated or truncated. Gymnasium has these two flags where Gym had one.
    """
    trained = script.entries(rows["observations"][rows["mask"] > 0])
    return [entry for entry in trained if entry and entry.overrun]


def check_overruns(script: Recorder, rows: Case) -> Report | None:
    """The finding, shown at the step whose flags were ignored."""
    for overrun in stepped_past_episode_end(script, rows):
        earlier = script.log[: script.log.index(overrun)]
        *_, last = (entry for entry in earlier if entry.acted and entry.environment == overrun.environment)
        shown = {name: getattr(last, name) for name in ALWAYS_SHOWN}
        return found(stepped_past_episode_end, Counterexample("What happened", shown, None))
    return None


@fault("check_rollout")
def same_seed_everywhere(rollout: Rollout) -> Array:
    """Two episodes drew the same random numbers, so the environments repeat each other or themselves.

    Fix: give each environment a seed of its own, such as seed + i, and only at its first reset.
    """
    luck, begun = rollout.truth.luck, rollout.cells - rollout.truth.step
    owners = {luck[cell]: start for cell, start in np.ndenumerate(begun)}
    repeated: Array = begun != np.vectorize(owners.get)(luck)
    return repeated


def check_seeds(rollout: Rollout) -> Report:
    if (repeated := same_seed_everywhere(rollout)).any():
        return found(same_seed_everywhere, rollout.example(repeated, first_random_number=rollout.truth.luck))
    is_alone = len(set(rollout.log.environment)) == 1
    return Report(not_checked=["seeds: the rows are from one environment."] if is_alone else [])


@fault("check_rollout")
def mask_ignored_when_acting(rollout: Rollout) -> Array:
    """An environment was sent an action that its mask forbade.

    Fix: sample under the mask that came with the observation in hand, which after a reset is the reset's.
    """
    taken = rollout.truth.action[..., None] == np.arange(CHOICES)
    illegal: Array = rollout.judged & ~(taken & rollout.truth.legal).any(axis=2)
    return illegal


@fault("check_rollout")
def clipped_action_stored(actions: Array) -> Array:
    """Stored actions lie exactly on a bound, where no sample falls. So they were clipped, and the update
    scores actions that were never drawn.

    Fix: store and score the sampled action; clip only the copy that goes to the environment.
    """
    on_bound: Array = ((actions == LOW) | (actions == HIGH) | (np.abs(actions) == 1)).any(axis=2)
    return on_bound


@fault("check_rollout")
def squashed_not_rescaled(sent: Array) -> bool:
    """The actions are squeezed into [-1, 1] and sent as they are, so part of the range is out of reach.

    Fix: send low + (action + 1) * (high - low) / 2.
    """
    # A narrow Gaussian stays inside too, but does not crowd the edge as well.
    return bool(np.abs(sent).max() <= 1 and (np.abs(sent) > 3 / 4).sum() > max(sent.size / 6, 10))


def check_actions(rollout: Rollout, script: Recorder, actions: Array) -> Report:
    judged, sent = rollout.judged, rollout.truth.action

    def finding(cause: Callable[..., Any] | None, wrong: Array) -> Report:
        return found(cause, rollout.example(wrong, stored=actions, sent=sent)) if wrong.any() else Report()

    if script.actions == "continuous":
        # An action may be stored in the environment's units, in [0, 1], before a tanh, or in [-1, 1].
        squeezed = [np.tanh(actions), actions.clip(-1, 1)]
        shares = [actions, *((action + 1) / 2 for action in squeezed)]
        right = [actions, *(LOW + share * (HIGH - LOW) for share in shares)]
        wrong = _misses(rollout, right + squeezed)
        is_squeezed = _misses(rollout, right).any() or squashed_not_rescaled(sent[judged])
        clipped = judged & clipped_action_stored(actions)
        report = finding(squashed_not_rescaled, judged & is_squeezed)
        report += finding(clipped_action_stored, clipped & (clipped.sum() > 1))
        is_narrow = within(sent[judged], 1).all() and not _misses(rollout, [actions]).any()
        doubts = {NARROW_POLICY: is_narrow and not is_squeezed, ONE_ON_A_BOUND: clipped.sum() == 1}
        report += Report(inconclusive=[doubt for doubt, holds in doubts.items() if holds])
    else:
        wrong = judged & (actions != sent)
        report = finding(mask_ignored_when_acting, mask_ignored_when_acting(rollout))
    rollout.refuse_if_mostly("actions", wrong)
    return finding(None, wrong) if wrong.any() else report


def _misses(rollout: Rollout, readings: list[Array]) -> Array:
    """Where the best of some readings of the stored action is not what was sent."""
    sent = rollout.truth.action.clip(LOW, HIGH)
    errors = [np.abs(meant.clip(LOW, HIGH) - sent).max(axis=2) for meant in readings]
    return min((rollout.judged & ~within(error, TOLERANCE) for error in errors), key=np.sum)


@fault("check_rollout")
def replay_resets_early(rollout: Rollout, onsets: Array) -> bool:
    """The numbers first go wrong on an episode's last step: the hidden state is reset one step early.

    Fix: reset the hidden state before step t where episode_starts[t], which is dones[t - 1].
    """
    return bool(rollout.truth.done[onsets].all())


@fault("check_rollout")
def memory_outlives_episode(rollout: Rollout, onsets: Array) -> bool:
    """The numbers first go wrong on an episode's first step: the previous one's hidden state is still there.

    Fix: reset the hidden state where an episode starts, both when acting and when learning.
    """
    return not rollout.truth.step[onsets].any()


def memory_fault(rollout: Rollout, wrong: Array) -> Callable[..., Any] | None:
    """The hidden-state fault that fits where the errors begin, in environments that start out right."""
    onsets = wrong & (wrong.cumsum(axis=0) == 1) & rollout.follows
    for sign in (memory_outlives_episode, replay_resets_early):
        if onsets.sum() > 1 and sign(rollout, onsets):  # one may be chance
            return sign
    return None


def _forgetting(rollout: Rollout, wrong: Array) -> Callable[..., Any] | None:
    """The fault that would spoil most of the steps that have a past to forget, and none of the others."""
    truth = rollout.truth
    began_earlier = rollout.cells - truth.step < rollout.cells[0]
    for cause, spoilt in ((memory_lost_at_cut, began_earlier), (memory_reset_each_step, truth.step > 0)):
        inside, outside = wrong[rollout.judged & spoilt], wrong[rollout.judged & ~spoilt]
        if inside.sum() > max(inside.size / 2, 1) and outside.size > 1 and not outside.any():
            return cause
    return None


@fault("check_rollout")
def tanh_term_one_side(actions: Array, log_ratios: Array) -> bool:
    """The first ratio is off by 1 - tanh(u)^2: only one of rollout and update corrects for the squashing.

    Fix: score an action with the same function in both.
    """
    with np.errstate(all="ignore"):
        terms = [np.log(1 - squashed**2).sum(axis=1) for squashed in (np.tanh(actions), actions)]
    # The median, since libraries guard the logarithm in their own ways where tanh is near 1.
    return any(within(np.median(np.abs(np.abs(log_ratios) + term)), LOOSE) for term in terms)


@fault("check_rollout")
def sampler_scorer_mismatch(log_ratios: Array, tolerance: float) -> Array:
    """Before any gradient step the ratio is not 1, so acting and learning use different distributions.

    Fix: look for dropout, a temperature, a normaliser that moved in between, or a hidden state that is not
    restored.
    """
    return ~within(log_ratios, tolerance)


def check_first_ratio(
    rollout: Rollout, script: Recorder, old_log_probs: Array, log_probs: Array, actions: Array | None = None
) -> Report:
    judged, legal, log_ratios = rollout.judged, rollout.truth.legal, log_probs - old_log_probs
    rollout.refuse_if_mostly("log-probabilities", judged & np.isnan(log_ratios))
    is_continuous = script.actions == "continuous"
    wrong = judged & sampler_scorer_mismatch(log_ratios, LOOSE if is_continuous else TOLERANCE)
    if not is_continuous and (impossible := judged & (old_log_probs > TOLERANCE)).any():
        return found(None, rollout.example(impossible, old_log_probs=old_log_probs), NO_LOGARITHMS)
    if not wrong.any():
        is_flat = within(old_log_probs + np.log(legal.sum(axis=2)), LOOSE) | within(old_log_probs, LOOSE)
        return Report(inconclusive=[FLAT_POLICY] if is_flat[judged].all() else [])
    cause = memory_fault(rollout, wrong) or _forgetting(rollout, wrong) or sampler_scorer_mismatch
    if np.array_equal(wrong, judged & ~legal.all(axis=2) & np.signbit(log_ratios)):
        cause = mask_missing_in_update
    if is_continuous and actions is not None:
        if clipped_action_stored(actions)[wrong].all():
            cause = clipped_action_stored
        if tanh_term_one_side(actions[judged], log_ratios[judged]):
            cause = tanh_term_one_side
    return found(cause, rollout.contrast("ratio", wrong, np.exp(log_ratios), wrong))
