"""Torch keeps its random state and its thread count in globals. These borrow them, and put them back."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded_torch(generator: np.random.Generator) -> Iterator[None]:
    """Torch's layers take no generator when they draw their first weights, so this seeds them."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(draw_seed(generator))
        yield


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def draw_seed(generator: np.random.Generator) -> int:
    """A seed that fits a signed 32-bit integer, as some simulators need."""
    return int(generator.integers(np.iinfo(np.int32).max))
