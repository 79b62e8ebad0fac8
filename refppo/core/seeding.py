"""Users' code may draw from the global generators of `random`, NumPy and torch. It then gets ours."""

import random
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np


def draw_seed(generator: np.random.Generator) -> int:
    """A seed that fits a signed 32-bit integer, as some simulators need."""
    return int(generator.integers(np.iinfo(np.int32).max))


def _get_states() -> dict[str, Any]:
    states: dict[str, Any] = {"random": random.getstate(), "numpy": np.random.get_state()}
    if torch := sys.modules.get("torch"):  # a game between simple agents need not wait for it to load
        states["torch"] = torch.get_rng_state().numpy()
    return states


def set_states(states: dict[str, Any]) -> None:
    random.setstate(states["random"])
    np.random.set_state(states["numpy"])
    if "torch" in states:
        torch = sys.modules["torch"]
        torch.set_rng_state(torch.from_numpy(states["torch"]))


class GlobalGenerators:
    """States for the three global generators, which go on from one use to the next."""

    def __init__(self, generator: np.random.Generator) -> None:
        self.states = _get_states()
        with self.in_use():
            # All three are Mersenne Twisters, which could draw alike from one seed.
            for_torch, for_python, for_numpy = (draw_seed(generator) for _ in range(3))
            random.seed(for_python)
            np.random.seed(for_numpy)
            if "torch" in self.states:
                sys.modules["torch"].default_generator.manual_seed(for_torch)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Afterwards, the caller's generators are as they were."""
        callers = _get_states()
        try:
            set_states(self.states)
            yield
        finally:
            self.states = _get_states()
            set_states(callers)


def seeded_globals(seed: Any) -> AbstractContextManager[None]:
    """For one use. `seed` is a number or a generator."""
    return GlobalGenerators(np.random.default_rng(seed)).in_use()
