import torch

from refppo.core.threads import torch_threads


def test_the_thread_count_is_set_and_put_back():
    before = torch.get_num_threads()
    with torch_threads(before + 1):
        assert torch.get_num_threads() == before + 1
    assert torch.get_num_threads() == before
