"""Each probe as a table: its states, what each action does there, and the known best actions and values.

An agent sees which state it is in, except for what follows a comma in the state's name. Rewards lie within
±1, so clipping them changes nothing.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from refppo.oracle.formulas import advantages
from refppo.oracle.probes import faults

GAMMA = 0.5
END = "end"
# Their values are 1 and 0, which gives the unit and the origin of a critic that learns scaled rewards.
RICH, POOR = "rich", "poor"


class Move(NamedTuple):
    reward: float
    then: str = END
    terminated: bool = True


def go(then: str, reward: float = 0) -> Move:
    return Move(reward, then, terminated=False)


@dataclass
class Probe:
    """An episode starts in any of the states that `best` and `values` name."""

    name: str
    failure: str  # what a wrong action means
    states: dict[str, list[Move]]  # a move for each action, or one that every action makes
    best: dict[str, int]  # from each start, the best action at the first choice
    # Only of states without a choice, so that they hold however much the policy still explores.
    values: dict[str, float] = field(default_factory=dict)
    faults: dict[tuple[int, ...], Any] = field(default_factory=dict)  # by the actions in place of `best`
    needs: tuple[str, ...] = ("reward",)  # the probes whose faults would show here too
    masks: dict[str, list[int]] = field(default_factory=dict)
    time_limit: int | None = None


# Eight cues, so that one untrained policy in 256 gets them all right.
CUES = {f"cue {number}": number % 2 for number in range(8)}
REWARD = Probe(
    "reward",
    "The agent did not learn to take the action that is rewarded at once.",
    states={cue: [Move(1 - best), Move(best)] for cue, best in CUES.items()},
    best=CUES,
)

# Going on is worth 0 until the lock is learnt, and 0.25 after. So a trainer that passes has had enough
# updates to change its mind, which the time-limit probe also takes.
CREDIT = Probe(
    "credit",
    "The agent did not learn to take the actions that are rewarded one and two steps later.",
    states={
        "fork": [Move(0.05), go("lock")],
        "lock": [go(RICH), go("ruined")],
        RICH: [Move(1)],
        "ruined": [Move(-1)],
    },
    best={"fork": 1, "lock": 0},
)

# Waiting is worth gamma, which lies between the two offers.
DISCOUNT = Probe(
    "discount",
    "The agent does not weigh a later reward by gamma.",
    states={
        "low offer": [Move(0.3), go(RICH)],
        "high offer": [Move(0.7), go(RICH)],
        "far": [go("near")],
        "near": [go(RICH)],
        RICH: [Move(1)],
        POOR: [Move(0)],
    },
    best={"low offer": 1, "high offer": 0},
    values={RICH: 1, POOR: 0, "near": 0.5, "far": 0.25},
    faults={(1, 1): faults.discount_ignored},
    needs=("reward", "credit"),
)

# Every episode is cut after one step. Action 1 earns a little less than action 0, so it wins only where the
# trainer bootstraps it with a high value. Most starts have one, which shows a bootstrap from the next start.
# Terminations show POOR, so that one wrongly bootstrapped gains nothing.
TIME_LIMIT = Probe(
    "time-limit",
    "The agent does not value the last observation before a time limit as it should.",
    states={
        "cut before rich": [Move(0.1, POOR), go(RICH, -0.1)],
        "cut before poor": [Move(1, POOR), go(POOR, 0.85)],
        "ended before rich": [Move(1, POOR), Move(0.8, RICH)],
        "always cut": [go(RICH, 1)],
        RICH: [Move(1, POOR)],
        POOR: [Move(0, POOR)],
    },
    best={"cut before rich": 1, "cut before poor": 0, "ended before rich": 0},
    values={RICH: 1, POOR: 0, "always cut": 1.5},
    faults={
        (0, 0, 0): advantages.truncation_as_termination,
        (1, 1, 0): advantages.bootstrap_from_reset_obs,
        (0, 1, 0): advantages.bootstrap_from_current_obs,
        (1, 0, 1): advantages.terminal_bootstrapped,
    },
    needs=("reward", "credit", "discount"),
    time_limit=1,
)

# The reward falls with the distance from the best action, which a policy that stays within ±1 cannot reach.
CONTINUOUS = Probe(
    "continuous",
    "The agent did not find the best actions in a range other than ±1.",
    states={"low": [], "high": []},
    best={"low": -2, "high": 2},
)

# The forbidden actions' rewards reverse the order of the three. So a trainer that learns without the mask
# is wrong even if it applies the mask afterwards.
MASKS = Probe(
    "masks",
    "The agent did not learn to take the best action that the mask allows.",
    states={
        "choice, last forbidden": [Move(0), Move(0.25), Move(-1)],
        "choice, first forbidden": [Move(1), Move(0), Move(0.25)],
    },
    best={"choice, last forbidden": 1, "choice, first forbidden": 2},
    faults=dict.fromkeys([(0, 0), (0, 1), (2, 2)], faults.mask_ignored),
    masks={"choice, last forbidden": [1, 1, 0], "choice, first forbidden": [0, 1, 1]},
)

MEMORY = Probe(
    "memory",
    'The agent did not learn to act on a cue from two steps before. With no memory, pass skip=["memory"].',
    states={
        "left": [go("wait, after left")],
        "right": [go("wait, after right")],
        "wait, after left": [go("choice, after left")],
        "wait, after right": [go("choice, after right")],
        "choice, after left": [Move(1), Move(-1)],
        "choice, after right": [Move(-1), Move(1)],
    },
    best={"left": 0, "right": 1},
    faults=dict.fromkeys([(0, 0), (1, 1)], faults.memory_unused),
)

PROBES = {probe.name: probe for probe in (REWARD, CREDIT, DISCOUNT, TIME_LIMIT, CONTINUOUS, MASKS, MEMORY)}
