"""Whether an epoch uses each step once, in a new shuffle."""

from itertools import pairwise
from typing import Any, NamedTuple

from refppo.oracle.formulas import minibatches
from refppo.oracle.report import Report
from refppo.oracle.scripts import faults
from refppo.oracle.scripts.judging.common import finding, rollout_steps
from refppo.oracle.scripts.record import Moment, Record, Update
from refppo.oracle.update.variants import remainder_filled

FEWEST_STEPS = 32  # that can tell a shuffle from none


class Epoch(NamedTuple):
    """The minibatches of an update until a step comes twice."""

    steps: list[Moment]  # of the rollout
    homes: dict[Moment, int]  # the minibatch that each is in
    after: list[Moment]  # the minibatch in which a step comes twice, if there is one


def first_epoch(update: Update, steps: list[Moment]) -> Epoch:
    own, homes = set(steps), dict[Moment, int]()
    for number, loss in enumerate(update.policy):
        rows: list[Any] = [each for each in loss.rows if each in own]
        if len(set(rows) - homes.keys()) < len(rows):
            return Epoch(steps, homes, rows)
        homes |= dict.fromkeys(rows, number)
    return Epoch(steps, homes, [])


def _coverage(update: Update, epoch: Epoch) -> Report:
    steps, homes, after = epoch
    size, ever = len(update.policy[0].rows), {each for loss in update.policy for each in loss.rows}
    # A step is in no epoch if it was not recognised, or if it is left out on purpose as it has no successor.
    excused = {
        each
        for each in steps
        if not each.shown or not each.following or each.following.rollout != each.rollout
    } - ever
    missed = set(steps) - homes.keys()
    shown: dict[str, Any] = {"steps": len(steps), "minibatch_size": size, "used_in_an_epoch": len(homes)}
    if missed <= excused:
        return Report()
    if missed - excused <= set(after):
        return finding(remainder_filled, **shown)
    is_remainder = len(missed) < size or 2 * len(missed - excused) < size
    return finding(minibatches.remainder_dropped if is_remainder else minibatches.minibatch_coverage, **shown)


def _excess(epoch: Epoch, order: list[Moment]) -> float:
    """How many more neighbours in this order share a minibatch than would by chance."""
    homes = [epoch.homes[each] for each in order if each in epoch.homes]
    chance = sum(homes.count(home) ** 2 for home in set(homes)) / len(homes) ** 2
    return sum((first == second) - chance for first, second in pairwise(homes))


def _shuffling(epochs: list[Epoch]) -> Report:
    """Of epochs that have several minibatches."""
    count = sum(len(epoch.homes) for epoch in epochs)
    by_time = sum(_excess(epoch, epoch.steps) for epoch in epochs)
    by_environment = sum(
        _excess(epoch, sorted(epoch.steps, key=lambda step: step.environment)) for epoch in epochs
    )
    if count < FEWEST_STEPS:
        return Report()
    repeats = [_repeats(epoch) for epoch in epochs if epoch.after]
    if all(map(_has_whole_sequences, epochs)) and not all(map(_begins_alike, epochs)):
        return finding(faults.sequence_minibatches)
    if 3 * max(by_time, by_environment) > count:
        return finding(minibatches.minibatches_not_shuffled)
    return finding(minibatches.shuffled_once) if len(repeats) > 1 and all(repeats) else Report()


def _has_whole_sequences(epoch: Epoch) -> bool:
    """Whether all the steps of an environment are in one minibatch."""
    pairs = {(step.environment, home) for step, home in epoch.homes.items()}
    return len(pairs) == len(dict(pairs))


def _begins_alike(epoch: Epoch) -> bool:
    """Whether it begins with the first environment, and so does any second epoch."""
    first = epoch.steps[0]
    return epoch.homes.get(first) == 0 and (first in epoch.after or not epoch.after)


def _repeats(epoch: Epoch) -> bool:
    """Whether the second epoch begins with a minibatch of the first."""
    home = epoch.homes.get(epoch.after[0])
    return set(epoch.after) == {step for step, own in epoch.homes.items() if own == home}


def check_minibatches(record: Record) -> Report:
    report, epochs = Report(checked=["minibatches"]), []
    for number, update in enumerate(record.updates):
        epoch = first_epoch(update, rollout_steps(record, number))
        # The last update may have been cut short.
        if epoch.after or (epoch.homes and update is not record.updates[-1]):
            report += _coverage(update, epoch)
        if len(set(epoch.homes.values())) > 1:
            epochs.append(epoch)
    return report if record.is_recurrent or not report.ok else report + _shuffling(epochs)
