import numpy as np
import pytest
import torch

from refppo.core.borrow import draw_seed, seeded_torch, torch_threads


def draw(seed):
    with seeded_torch(np.random.default_rng(seed)):
        return torch.rand(1).item()


def test_torch_follows_the_generator_while_it_is_borrowed():
    assert draw(0) == draw(0) != draw(1)


def test_torchs_random_state_is_put_back_even_after_an_error():
    before = torch.get_rng_state()
    with pytest.raises(KeyError), seeded_torch(np.random.default_rng(0)):
        raise KeyError
    assert torch.get_rng_state().equal(before)


def test_the_thread_count_is_set_and_put_back():
    before = torch.get_num_threads()
    with torch_threads(before + 1):
        assert torch.get_num_threads() == before + 1
    assert torch.get_num_threads() == before


def test_seeds_fill_the_range_of_a_signed_32_bit_integer():
    generator = np.random.default_rng(0)
    seeds = [draw_seed(generator) for _ in range(50)]
    assert 0 <= min(seeds) < 2**30 < max(seeds) < 2**31


def test_a_graphics_card_is_left_alone(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)  # which this torch could not start
    assert draw(0) == draw(0)
