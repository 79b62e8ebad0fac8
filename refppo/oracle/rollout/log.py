"""What the scripted environments of one run share: their spaces, their random numbers, and one log."""

from dataclasses import dataclass
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array

CHOICES = 3
CENTERS = np.arange(-1, 3)  # of the features, each of which strays by up to 1
LOW, HIGH = np.array([[-2, -0.5], [2, 3]], np.float32)  # not -1 and 1, which hide a missing rescale
RECORDERS: WeakValueDictionary[str, "Recorder"] = WeakValueDictionary()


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
    overrun: bool = False  # an action was sent, but the episode had ended
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False

    # Entries change, and are kept in sets, so each equals only itself.
    __eq__ = object.__eq__
    __hash__ = object.__hash__


class Recorder:
    """Keeps the log of a run."""

    def __init__(self, actions: str, seed: int) -> None:
        self.actions, self.generator = actions, np.random.default_rng(seed)
        self.environments: list[object] = []
        self.log: list[Entry] = []
        self.key = uuid4().hex
        RECORDERS[self.key] = self

    def entries(self, observations: Array) -> list[Entry | None]:
        """The entry that each observation is from."""
        by_observation = {entry.observation: entry for entry in self.log}
        return [by_observation.get(tuple(each)) for each in observations.astype(np.float32).tolist()]

    def __reduce__(self) -> tuple[Any, ...]:
        # Libraries copy and pickle their environments and factories. All must write to the one log.
        return _find, (self.key,)


def _find(key: str) -> Recorder:
    if key not in RECORDERS:
        raise InputError("a script cannot leave its process: make the adapter step its environments there")
    return RECORDERS[key]
