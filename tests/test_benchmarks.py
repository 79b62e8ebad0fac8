from statistics import fmean

import gymnasium
import pytest
import torch
from gymnasium.wrappers import RecordEpisodeStatistics

from benchmarks.bare import Bare
from refppo import Config
from refppo.core.borrow import torch_threads


@pytest.mark.slow
def test_the_bare_loop_that_refppo_is_timed_against_really_learns():
    with torch.random.fork_rng(), torch_threads(1):
        bare = Bare(lambda: RecordEpisodeStatistics(gymnasium.make("CartPole-v1")), Config(seed=0))
        for _ in range(25):
            bare.step()
    assert fmean(each.return_queue[-1] for each in bare.environments) > 200  # chance gives about 22
