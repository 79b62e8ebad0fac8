"""The user's value function on the log, and what it gives if its hidden state is mishandled."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Changes, fault
from refppo.oracle.formulas.advantages import with_last
from refppo.oracle.rollout.alignment import Rollout, numbers

WHAT_IT_GETS = "it gets [steps, 4] in NumPy, unless you pass another framework"


class Critic:
    """`values` has one for each entry of the log. The function gets one episode at a time."""

    def __init__(self, rollout: Rollout, value_function: Callable[[Array], Any]) -> None:
        self.function, self.log = value_function, rollout.log
        self.episodes = np.split(np.arange(len(self.log.step)), np.flatnonzero(self.log.step == 0)[1:])
        self.values = np.concatenate([self._evaluate(episode) for episode in self.episodes])
        self.recalled: dict[bytes, Array] = {}

    @cached_property
    def remembers(self) -> bool:
        """Whether it has a hidden state."""
        rest = max(self.episodes, key=len)[1:]
        noise = np.sqrt(np.finfo(np.float32).eps) * np.abs(self.values).max()
        return bool((np.abs(self._evaluate(rest) - self.values[rest]) > noise).any())

    def recall(self, places: Array, since: Any = 0, skipped: Any = None) -> Array:
        """The values at these places of the log, if the hidden state starts late or misses an observation."""
        places = places.clip(max=len(self.values) - 1)
        firsts = np.maximum(places - self.log.step[places], since)
        spans = np.stack([firsts, places, places if skipped is None else skipped], axis=-1)
        if (key := spans.tobytes()) not in self.recalled:  # the search asks for the same ones many times
            histories = (
                [*(place for place in range(first, last) if place != skip), last]
                for first, last, skip in spans.reshape(places.size, 3)
            )
            self.recalled[key] = np.reshape([self._evaluate(each)[-1] for each in histories], places.shape)
        return self.recalled[key]

    def _evaluate(self, places: Any) -> Array:
        try:
            result = self.function(self.log.observation[places].astype(np.float32))
        except Exception as error:
            raise InputError(f"the adapter's value function raised {error!r}: {WHAT_IT_GETS}") from error
        values = numbers("values", result).ravel()
        if len(values) != len(places) or not np.isfinite(values).all():
            raise InputError("the adapter's value function must give one finite number for each observation")
        return values


@fault("check_rollout")
def memory_reset_each_step(critic: Critic, places: dict[str, Array]) -> Changes:
    """Each step starts from the initial hidden state, so the network sees one observation at a time.

    Fix: keep the hidden state that the network returns, and pass it in at the next step.
    """
    yield {name: critic.recall(each, since=each) for name, each in places.items()}


@fault("check_rollout")
def memory_lost_at_cut(critic: Critic, places: dict[str, Array], first_cells: Array) -> Changes:
    """The hidden state is reset at the rollout's first step, although the episode began earlier.

    Fix: carry the hidden state from one rollout to the next, and store it for the update to start from.
    """
    yield {name: critic.recall(each, since=first_cells) for name, each in places.items()}


@fault("check_rollout")
def next_value_stale_memory(
    critic: Critic, cells: Array, step: Array, first_cells: Array, truncated: Array, next_values: Array
) -> Changes:
    """The next observation is valued with a hidden state that was reset, or has missed an observation.

    Fix: value it with the hidden state that the critic returned for this step's observation.
    """
    after, last_row = cells + 1, with_last(np.zeros_like(truncated), True)
    for stale in (
        critic.recall(after, skipped=np.maximum(cells - step, first_cells)),
        critic.recall(after, skipped=cells),
        critic.recall(after, since=after),
    ):
        for where in (True, truncated | last_row, truncated, last_row & ~truncated):
            yield {"next_values": np.where(where, stale, next_values)}


ABOUT_MEMORY = (memory_reset_each_step, memory_lost_at_cut, next_value_stale_memory)
