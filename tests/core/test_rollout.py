import tracemalloc
from functools import partial

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from refppo import Episode, Signal
from refppo.core.rollout import Chunk, blocks
from tests.core.helpers import chunk, small_policy, small_trainer, steps_of
from tests.environments import Showing


def test_blocks_are_consecutive_and_the_last_may_be_short():
    assert [block.tolist() for block in blocks(np.arange(5), 2)] == [[0, 1], [2, 3], [4]]
    assert len(blocks(np.arange(5), 10**30)) == 1


def test_a_signal_gets_images_flat_in_float32_and_not_normalised():
    images = [np.uint8([[n, 255], [0, 1]]) for n in (7, 9)]
    episode = Episode(observations=images, actions=[0], rewards=[0], len_lookback_buffer=0)
    steps = steps_of(small_policy(spaces.Box(0, 255, (2, 2), np.uint8)), episode)
    assert (steps.observations.tolist(), steps.observations.dtype) == ([[7, 255, 0, 1]], torch.float32)
    assert (steps.next_observations.tolist(), steps.next_observations.dtype) == (
        [[9, 255, 0, 1]],
        torch.float32,
    )


def test_a_signal_may_change_its_steps_in_place_and_the_rollout_stays_as_it_was():
    steps = steps_of(small_policy(), chunk([1], [2, 3]))
    for column in steps.observations, steps.next_observations, steps.rewards, steps.actions:
        column += 10
    assert (steps.observations[0, 0], steps.next_observations[0, 0]) == (12, 13)
    rollout = steps.rollout
    assert (rollout.observations[:, 0].tolist(), rollout.rewards, rollout.actions) == ([2, 3], 1, 0)


def test_no_array_ever_holds_all_the_images_as_floats_even_with_a_signal(monkeypatch):
    class Constant(Signal):
        def rewards(self, steps):
            return steps.rewards

    space = spaces.Box(0, 255, (1, 100, 100), np.uint8)
    environment = partial(Showing, space, np.zeros(space.shape, np.uint8))
    sizes = {"num_envs": 4, "rollout_steps": 32, "minibatch_size": 8}
    trainer = small_trainer(environment, signals=[Constant()], encoder=nn.AvgPool2d(50), **sizes)
    monkeypatch.setattr("refppo.core.observations.BLOCK", 40_000)
    trainer.step()  # the first loads modules
    tracemalloc.start()
    try:
        trainer.step()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * (4 * 32 * 100 * 100)


def test_a_signals_observations_are_whole_however_many_blocks_they_take(monkeypatch):
    monkeypatch.setattr("refppo.core.observations.BLOCK", 4)
    assert steps_of(small_policy(), chunk([0] * 5)).observations[:, 0].tolist() == [0, 1, 2, 3, 4]


def test_a_new_chunk_has_neither_steps_nor_an_end():
    new = Chunk("a", 3, 3)
    assert (len(new), new.is_terminated, new.is_truncated) == (0, False, False)
