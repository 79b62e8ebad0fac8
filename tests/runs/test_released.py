import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces

from refppo import load
from refppo.runs.checkpoint import Checkpoint
from refppo.runs.folder import latest_checkpoint
from refppo.runs.released import RoundingMoments, restore_ways
from tests.core.helpers import small_policy
from tests.runs.helpers import resume, train

RELEASE = Path(__file__).parents[1] / "data/released/22a71da"


def rounds(policy):
    """Whether it takes 1e9 + 1 for 1e9."""
    policy.moments.mean[:] = 1e9
    return not policy.normalize(torch.from_numpy(np.full((1, policy.observation_size), 1e9 + 1))).any()


def test_a_constant_that_float32_rounds_is_its_own_mean():
    moments, rows = RoundingMoments(1), torch.tensor([[100_000.1]], dtype=torch.float64)
    moments.update(rows)
    assert (moments.mean.item(), moments.normalize(rows).item()) == (float(np.float32(100_000.1)), 0)


def test_a_released_run_and_its_opponents_go_on_rounding_however_often_it_is_resumed(tmp_path):
    folder = shutil.copytree(RELEASE / "selfplay", tmp_path / "run")
    assert rounds(load(folder).policy)
    trainer = resume(folder, total_steps=128).trainer
    opponents = trainer.collector.players[0].environment.pool.members
    assert {rounds(each.policy) for each in [*opponents, trainer, load(folder)]} == {True}


def test_a_new_run_does_not_round_when_it_is_loaded_or_resumed(tmp_path):
    train(tmp_path, 1)
    assert latest_checkpoint(tmp_path).values["acts_as_0.1.0"] is False
    assert latest_checkpoint(tmp_path).values["masked"] == [False]
    assert not rounds(load(tmp_path).policy)
    assert not rounds(resume(tmp_path).trainer.policy)


def released(action_space=None):
    policy = small_policy(None, action_space)
    restore_ways(policy, Checkpoint({}, {}))
    return policy


@pytest.mark.parametrize(
    ("low", "high", "radius"), [(1, 1_000_000, 499_999.5), (-5e5, 5e5, 1), (1e4, 1e4 + 4, 2)]
)
def test_a_released_run_takes_a_range_of_a_million_for_none_and_acts_in_float32(low, high, radius):
    head = released(spaces.Box(low, high, dtype=float)).head
    assert (head.radius.item(), head.radius.dtype) == (radius, torch.float32)


def test_a_released_run_obeys_only_the_infos_mask_and_needs_none():
    masking, others = released().masking, {"action_masks": [0, 1], "mask": [0, 1]}
    assert masking.require({"action_mask": [0, 1]}, others, "here") == []
    assert masking.require(0, {"action_mask": [1, 0]}, "here") == [[1, 0]]
    assert (masking.fits([1, 0]), masking.fits([1])) == (True, False)
