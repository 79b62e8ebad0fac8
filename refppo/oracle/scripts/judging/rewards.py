"""The rewards that a script's advantages imply, beside those that it was given."""

from typing import NamedTuple

import numpy as np

from refppo.oracle.formula import Array
from refppo.oracle.formulas.advantages import shifted
from refppo.oracle.report import Report
from refppo.oracle.rollout.comparing import LOOSE, within
from refppo.oracle.rollout.scalers import rewards_as_integers, rewards_scaled
from refppo.oracle.scripts.judging.common import finding, rounded
from refppo.oracle.scripts.judging.estimates import Estimates
from refppo.oracle.scripts.judging.table import Table

SIZES = "The sizes of the rewards, whose scale varies. Their signs and steps were checked. Use check_rollout."


class Rewards(NamedTuple):
    report: Report
    numbers: Array  # [T, N], as the script has them
    are_sized: bool = True  # or else only those that are 0 are known


def _mostly(holds: Array) -> bool:
    """A fault may spoil the steps before an episode's end."""
    return bool(4 * holds.sum() > 3 * len(holds))


def find_rewards(table: Table, estimates: Estimates) -> Rewards:
    gamma, decay, advantages, _, _, shift, offsets = estimates
    deltas, rewards = advantages - decay * shifted(advantages, np.nan), table.truth.reward
    implied = deltas + (table.values - offsets) - gamma * (table.next_values - offsets) - shift
    rewarded = table.judged & (rewards != 0) & ~table.done & np.isfinite(implied)
    true, yours = rewards[rewarded], implied[rewarded]
    factors = yours / true
    if _mostly(within(yours - np.trunc(true), LOOSE)):
        return Rewards(
            finding(rewards_as_integers, reward=true[0], stored=np.trunc(true[0])), np.trunc(rewards) + shift
        )
    # Rewards that have lost their signs are no scaler's, so the true ones will show the fault.
    if not _mostly(factors > LOOSE) or (_mostly(within(factors - 1, LOOSE)) and not shift.any()):
        return Rewards(Report(), rewards + shift)
    scale = np.median(factors)
    report = finding(rewards_scaled, reward=true[0], stored=rounded((implied + shift)[rewarded][0]))
    if _mostly(within(factors / scale - 1, LOOSE)):
        return Rewards(report + Report(fitted={"reward_scale": rounded(scale)}), scale * rewards + shift)
    return Rewards(report + Report(not_checked=[SIZES]), rewards + shift, are_sized=False)
