"""Makes the scripted environments for one run of a collector, and keeps their log."""

from dataclasses import dataclass
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array
from refppo.oracle.options import check_choice, check_seed

KINDS = ("discrete", "masked", "continuous")
CHOICES = 3
CENTERS = np.arange(-1, 3)  # of the features, each of which strays by up to 1
LOW, HIGH = np.array([[-2, -0.5], [2, 3]], np.float32)  # not -1 and 1, which hide a missing rescale
SCRIPTS: WeakValueDictionary[str, "Script"] = WeakValueDictionary()


@dataclass
class Entry:
    """An observation that was given out, and the step that was taken from it, if any."""

    environment: int
    episode: int
    step: int
    luck: float  # the episode's first random number: two have the same only if they have the same seed
    observation: tuple[float, ...]
    legal: Array
    action: Array
    acted: bool = False
    reward: float = 0
    terminated: bool = False
    truncated: bool = False

    __hash__ = object.__hash__  # by identity, since its fields change


class Script:
    """The environments of one run. `actions` is "discrete", "masked" or "continuous"."""

    def __init__(self, actions: str = "discrete", seed: int = 0) -> None:
        check_choice("kind of actions", actions, KINDS)
        check_seed(seed)
        self.actions, self.generator = actions, np.random.default_rng(seed)
        self.environments: list[object] = []
        self.log: list[Entry] = []
        self.key = uuid4().hex
        SCRIPTS[self.key] = self

    def make(self, *ignored: Any, **also_ignored: Any) -> Any:
        """A new Gymnasium environment. Libraries pass settings of their own, so it takes any."""
        from refppo.oracle.rollout.environment import ScriptedEnvironment  # here, since that imports this

        return ScriptedEnvironment(self)

    def __reduce__(self) -> tuple[Any, ...]:
        # Libraries copy and pickle their environments and factories. All must write to the one log.
        return _find, (self.key,)


def _find(key: str) -> Script:
    if key not in SCRIPTS:
        raise InputError("a script cannot leave its process: make the adapter step its environments there")
    return SCRIPTS[key]
