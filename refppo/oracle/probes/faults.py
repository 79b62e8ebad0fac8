"""The faults that only a probe can name. `tables` has the wrong actions that each one teaches."""

from refppo.oracle.formula import fault


@fault("check_trainer")
def discount_ignored() -> None:
    """The agent waits for a reward that gamma makes worth less than the one at hand.

    Fix: see that the given gamma reaches the returns, and is not swapped with lambda.
    """


@fault("check_trainer")
def mask_ignored() -> None:
    """The agent takes forbidden actions, or took them while it learnt.

    Fix: apply info["action_mask"] in training and in acting. With no masks, pass skip=["masks"].
    """


@fault("check_trainer")
def memory_unused() -> None:
    """The agent does the same whichever cue it saw two steps before.

    Fix: carry the hidden state between steps, in training and acting. With none, pass skip=["memory"].
    """
