"""Makes the scripted environments for one run of a collector."""

from typing import Any

from refppo.oracle.options import check_choice, check_seed
from refppo.oracle.rollout.log import Recorder

KINDS = ("discrete", "masked", "continuous")


class Script(Recorder):
    """The environments of one run. `actions` is "discrete", "masked" or "continuous"."""

    def __init__(self, actions: str = "discrete", seed: int = 0) -> None:
        check_choice("kind of actions", actions, KINDS)
        check_seed(seed)
        super().__init__(actions, seed)

    def make(self, *ignored: Any, **also_ignored: Any) -> Any:
        """A new Gymnasium environment. Libraries pass settings of their own, so it takes any."""
        from refppo.oracle.rollout.environment import ScriptedEnvironment  # only this needs Gymnasium

        return ScriptedEnvironment(self)
