import random
import sys

import numpy as np
import pytest
import torch

from refppo import Signal
from refppo.core.seeding import GlobalGenerators, draw_seed, seeded_globals
from tests.core.helpers import small_trainer, weights
from tests.environments import Careless, global_states


def draw():
    return [random.random(), np.random.normal(), torch.rand(1).item()]


def drawn(seed):
    with seeded_globals(seed):
        return draw()


def test_each_global_generator_follows_the_seed():
    assert drawn(0) == drawn(0) == drawn(np.random.default_rng(0))
    assert all(one != other for one, other in zip(drawn(0), drawn(1)))


def test_torch_gets_the_first_seed_that_the_generator_gives_and_the_others_differ():
    seed = draw_seed(np.random.default_rng(0))
    with seeded_globals(0):
        assert torch.initial_seed() == seed != np.random.get_state()[1][0]


def test_the_callers_generators_are_put_back_even_after_an_error():
    draw()  # which leaves NumPy with half of a pair of normal numbers, now or the next time
    for _ in range(2):
        before = global_states()
        with pytest.raises(ZeroDivisionError), seeded_globals(0):
            draw()[0] / 0
        assert global_states() == before
        draw()


@pytest.mark.filterwarnings("ignore:get_state and legacy")
def test_a_caller_may_have_given_numpy_another_kind_of_generator():
    usual = np.random.get_bit_generator()
    np.random.set_bit_generator(np.random.PCG64(5))
    try:
        assert drawn(0) == drawn(0)
        assert np.random.random() == np.random.default_rng(5).random()
    finally:
        np.random.set_bit_generator(usual)


def test_the_streams_go_on_from_one_use_to_the_next():
    generators, parts = GlobalGenerators(np.random.default_rng(0)), []
    for _ in range(2):
        with generators.in_use():
            parts.append(draw())
        draw()
    with seeded_globals(0):
        assert parts == [draw(), draw()]


def test_torch_is_not_loaded_for_the_sake_of_its_generator(monkeypatch):
    expected = drawn(0)[0]
    monkeypatch.delitem(sys.modules, "torch")
    with seeded_globals(0):
        assert (random.random(), "torch" in sys.modules) == (expected, False)


def test_seeds_fill_the_range_of_a_signed_32_bit_integer():
    generator = np.random.default_rng(0)
    seeds = [draw_seed(generator) for _ in range(50)]
    assert 0 <= min(seeds) < 2**30 < max(seeds) < 2**31


class Noise(Signal):
    def rewards(self, steps):
        return np.random.rand(len(steps.rewards))


def trained(seed, in_halves=False):
    trainer = small_trainer(Careless, signals=[Noise()], seed=seed)
    for _ in range(2):
        trainer.update(trainer.collect()) if in_halves else trainer.step()
    return weights(trainer.policy).tolist()


def test_an_environment_and_a_signal_that_draw_from_the_globals_repeat_and_leave_them_as_they_were():
    first = trained(0)
    draw()
    before = global_states()
    assert first == trained(0) == trained(0, in_halves=True) != trained(1)
    assert global_states() == before


def test_the_copies_of_such_an_environment_and_its_rollouts_all_get_other_numbers():
    trainer = small_trainer(Careless)
    rewards = [reward for _ in range(2) for episode in trainer.collect() for reward in episode.rewards]
    assert len(set(rewards)) == 16
    assert len({player.environment.offset for player in trainer.collector.players}) == 2
