"""The faults that only a probe can name. The others are those of the function checks."""

from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    message: str
    kind: str = "fault"


VARIANTS = [
    Fault(
        "discount-ignored",
        "The agent waits for a reward that gamma makes worth less than the one at hand.\n"
        "Fix: see that the given gamma reaches the returns, and is not swapped with lambda.",
    ),
    Fault(
        "mask-ignored",
        "The agent takes forbidden actions, or took them while it learnt.\n"
        'Fix: apply info["action_mask"] in training and in acting. With no masks, pass skip=["masks"].',
    ),
    Fault(
        "memory-unused",
        "The agent does the same whichever cue it saw two steps before.\n"
        'Fix: carry the memory between steps, in training and acting. With none, pass skip=["memory"].',
    ),
]
