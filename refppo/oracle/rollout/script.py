"""Makes the scripted environments for one run of a collector."""

from typing import Any

from refppo.oracle.options import check_choice, check_seed
from refppo.oracle.rollout.log import Recorder

KINDS = ("discrete", "masked", "continuous")


class Script(Recorder):
    """Makes the environments for one run of a collector, and logs every step that they take.

    actions: "discrete" for Discrete(3), "masked" for the same with an action mask, or "continuous" for a Box.
    seed: for the observations, rewards and masks.

    An observation is 4 random float32 numbers. A reward is 1 to 3 in size, of either sign, and is 0 at a time
    limit. The pattern of episodes repeats after 21 steps, except that the first environment never ends an
    episode on a multiple of 16 or 50 steps, so that a rollout of a round length needs a bootstrap. A step
    past an episode's end has no reward and sets both flags. It is a fault only if it is trained on.
    """

    def __init__(self, actions: str = "discrete", seed: int = 0) -> None:
        check_choice("kind of actions", actions, KINDS)
        check_seed(seed)
        super().__init__(actions, seed)

    def make(self, *ignored: Any, **also_ignored: Any) -> Any:
        """A new Gymnasium environment. Libraries pass settings of their own, so it takes any."""
        from refppo.oracle.rollout.environment import ScriptedEnvironment  # only this needs Gymnasium

        return ScriptedEnvironment(self)
