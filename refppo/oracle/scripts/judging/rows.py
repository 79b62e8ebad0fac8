"""What a script acts on and trains on: observations, episodes and minibatches."""

from collections.abc import Iterator
from itertools import pairwise

from refppo.oracle.formulas import minibatches
from refppo.oracle.formulas.statistics import autoreset_row_trained
from refppo.oracle.report import Report
from refppo.oracle.rollout.acting import same_seed_everywhere, stepped_past_episode_end
from refppo.oracle.rollout.shifts import column_off_by_one
from refppo.oracle.scripts import faults
from refppo.oracle.scripts.judging.common import finding, trained
from refppo.oracle.scripts.record import RECURRENT, Moment, Record, Update

FEWEST_PAIRS = 32  # of neighbouring steps, to tell a shuffle from none


def rollout_steps(record: Record, number: int) -> list[Moment]:
    """The steps before an update, without episodes that were only played to evaluate."""
    episodes = {(each.environment, each.episode) for each in trained(record.updates[number])}
    return [
        each
        for each in record.moments
        if each.rollout == number and (each.environment, each.episode) in episodes
    ]


def check_rows(record: Record) -> Report:
    used = [trained(update) for update in record.updates]
    every = [moment for moments in used for moment in moments]
    before = {moment.following: moment for moment in record.moments}
    steps = [moment for number in range(len(used)) for moment in rollout_steps(record, number)]
    report = Report(checked=["observations"])
    if overruns := [each for each in every if each.overrun and not before[each].overrun]:
        report += finding(stepped_past_episode_end, overruns[0].place, before[overruns[0]])
    # Two environments' first observations may both have been normalised to 0.
    if unseen := [each for each in steps if each.episode and not each.shown]:
        report += finding(faults.stale_observation, unseen[0].place, unseen[0])
    elif finals := [
        before[each]
        for each in every
        if not each.following and each in before and (before[each].terminated or before[each].truncated)
    ]:
        cause = autoreset_row_trained if any(each.step == 0 for each in every) else column_off_by_one
        report += finding(cause, finals[0].place, finals[0])
    for earlier, later in pairwise(used):
        if again := [each for each in later if each in earlier and each.following]:
            report += finding(faults.old_rollout_trained, moment=again[0])
    seeds: dict[int, Moment] = {}
    for each in steps:
        if each.step == 0 and each.seed is not None and seeds.setdefault(int(each.seed), each) is not each:
            report += finding(same_seed_everywhere, moment=each, seed=each.seed)
    return report


def _first_epoch(update: Update, steps: set[Moment]) -> tuple[list[set[Moment]], list[Moment]]:
    """The minibatches before a step comes twice, and the one in which it does."""
    epoch: list[set[Moment]] = []
    seen: set[Moment] = set()
    for loss in update.policy:
        rows = [each for each in loss.rows if each in steps]
        if len(seen | set(rows)) < len(seen) + len(rows):
            return epoch, rows
        epoch.append(set(rows))
        seen.update(rows)
    return epoch, []


def _neighbours(steps: list[Moment]) -> Iterator[list[tuple[Moment, Moment]]]:
    """Pairs of steps in the order of each environment's time, and in the order that all were taken."""
    yield [*pairwise(sorted(steps, key=lambda each: each.environment))]
    yield [*pairwise(steps)]


def check_minibatches(record: Record) -> Report:
    report, repeats, excess, pairs = Report(checked=["minibatches"]), [], [0.0, 0.0], 0
    for number, update in enumerate(record.updates):
        steps = rollout_steps(record, number)
        if not (update.policy and steps):
            continue
        epoch, after = _first_epoch(update, set(steps))
        size = len(update.policy[0].rows)
        homes = {step: home for home, rows in enumerate(epoch) for step in rows}
        # A step that has no successor in the rollout may be left out on purpose, and is then in no epoch.
        later, ever = set(steps), {each for loss in update.policy for each in loss.rows}
        missed = [each for each in steps if each not in homes and (each.following in later or each in ever)]
        counts = {"steps": len(steps), "minibatch_size": size, "used_in_an_epoch": len(homes)}
        is_cut_short = number == len(record.updates) - 1 and not after
        unknown = sum(each is None for loss in update.policy[: len(epoch)] for each in loss.rows)
        if (len(steps) - len(homes) - unknown >= size and len(missed) > size / 2) or len(set(after)) < len(
            after
        ):
            report += Report() if is_cut_short else finding(minibatches.minibatch_coverage, **counts)
            continue
        if len(missed) > unknown and not is_cut_short:
            report += finding(minibatches.remainder_dropped, **counts)
        if len(epoch) > 1:
            repeats += [set(after) in epoch] if len(after) > 2 else []
            chance = sum(len(rows) ** 2 for rows in epoch) / len(homes) ** 2
            pairs += len(homes)
            for axis, neighbours in enumerate(_neighbours([each for each in steps if each in homes])):
                excess[axis] += sum((homes[first] == homes[second]) - chance for first, second in neighbours)
    if RECURRENT in record.traits:
        return report
    if pairs >= FEWEST_PAIRS and max(excess) > pairs / 3:
        return report + finding(minibatches.minibatches_not_shuffled, **counts)
    return report + (
        finding(minibatches.shuffled_once, **counts) if len(repeats) > 1 and all(repeats) else Report()
    )
