"""Whether a script acts on the current observation, and trains on the steps that it has just taken."""

from itertools import pairwise

from refppo.oracle.formulas.statistics import autoreset_row_trained
from refppo.oracle.report import Report
from refppo.oracle.rollout.acting import same_seed_everywhere, stepped_past_episode_end
from refppo.oracle.rollout.shifts import column_off_by_one
from refppo.oracle.scripts import faults
from refppo.oracle.scripts.judging.common import finding, rollout_steps, trained
from refppo.oracle.scripts.record import Moment, Record


def check_rows(record: Record) -> Report:
    used = [trained(update) for update in record.updates]
    every = {moment for moments in used for moment in moments}
    steps = [moment for number in range(len(used)) for moment in rollout_steps(record, number)]
    report = Report(checked=["observations"]) + _ends(record, every) + _seeds(steps)
    # A normaliser may turn every environment's very first observation into 0.
    for step in steps:
        if step.is_stale and (step.episode or step.step):
            report += finding(faults.stale_observation, step.place, step)
    for earlier, later in pairwise(used):
        for moment in later:
            if moment in earlier and moment.following:
                return report + finding(faults.old_rollout_trained, moment=moment)
    return report


def _ends(record: Record, used: set[Moment]) -> Report:
    """An episode's final observation is trained on."""
    for step in record.moments:
        if step.following in used and (step.terminated or (step.truncated and record.has_time_limit)):
            if step.following.following:
                return finding(stepped_past_episode_end, step.place, step)
            has_first_steps = any(moment.step == 0 for moment in used)
            return finding(autoreset_row_trained if has_first_steps else column_off_by_one, step.place, step)
    return Report()


def _seeds(steps: list[Moment]) -> Report:
    firsts: dict[int, Moment] = {}
    for step in steps:
        if step.seed is not None and firsts.setdefault(step.seed, step) is not step:
            return finding(same_seed_everywhere, moment=step, seed=step.seed)
    return Report()
