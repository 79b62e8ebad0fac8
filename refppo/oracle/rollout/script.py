"""Makes the scripted environments for one run of a collector, and keeps their log."""

from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Case

KINDS = ("discrete", "masked", "continuous")
CHOICES = 3
CENTERS = np.array([-1, 0, 1, 2])  # of the features, each of which strays by up to 1
LOW, HIGH = np.array([[-2, -0.5], [2, 3]], np.float32)  # not -1 and 1, which hide a missing rescale
SCRIPTS: WeakValueDictionary[str, "Script"] = WeakValueDictionary()


class Script:
    """`actions` is "discrete", "masked" or "continuous".

    `log` has an entry for each observation that was given out, with the step that was taken from it.
    """

    def __init__(self, actions: str = "discrete", seed: int = 0) -> None:
        if actions not in KINDS:
            raise InputError(f"unknown kind of actions {actions!r}: choose from {', '.join(KINDS)}")
        self.actions, self.generator = actions, np.random.default_rng(seed)
        self.environments: list[object] = []
        self.log: list[Case] = []
        self.key = uuid4().hex
        SCRIPTS[self.key] = self

    def make(self, *ignored: Any, **also_ignored: Any) -> Any:
        """A new Gymnasium environment. Libraries pass settings of their own, so it takes any."""
        from refppo.oracle.rollout.environment import ScriptedEnvironment  # Gymnasium is slow to load

        return ScriptedEnvironment(self)

    def __reduce__(self) -> tuple[Any, ...]:
        # Libraries copy and pickle their environments and factories. All must write to the one log.
        return _find, (self.key,)


def _find(key: str) -> Script:
    if key not in SCRIPTS:
        raise InputError("a script cannot leave its process: make the adapter step its environments there")
    return SCRIPTS[key]
