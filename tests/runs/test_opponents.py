import numpy as np
import pytest
import torch

from refppo import InputError
from refppo.runs.building import make_trainer
from refppo.runs.folder import latest_checkpoint
from refppo.runs.opponents import add_snapshot
from tests.core.helpers import weights
from tests.runs.helpers import outcome, resume, settings, train

# A game lasts longer than an update, so unfinished ones have opponents that have since left the pool.
GAME = {"env": "tests.arena.helpers:Bids", "env_kwargs": {"rounds": 7}, "snapshot_every": 8, "pool_size": 1}
BOLD = {"learning_rate": 1, "decay_learning_rate": False}


def members(run):
    return run.trainer.collector.players[-1].environment.pool.members


def test_snapshots_are_taken_when_due_stay_as_they_were_and_sample_their_moves(tmp_path):
    rarely = GAME | {"snapshot_every": 16, "pool_size": 5}
    early, run = train(tmp_path / "early", 2, **rarely), train(tmp_path / "late", 3, **rarely)
    [member] = members(run)
    assert torch.equal(weights(member.policy), weights(early.trainer.policy))
    assert not torch.equal(weights(member.policy), weights(run.trainer.policy))
    assert len({member.act(np.zeros(1)) for _ in range(20)}) > 1


def test_a_checkpoint_holds_each_opponent_once_with_the_pool_of_each_unfinished_game(tmp_path):
    train(tmp_path, 2, **GAME)
    checkpoint = latest_checkpoint(tmp_path)
    assert checkpoint.values["pools"] == [[0], [1], [1]]
    assert {name.split(".")[1] for name in checkpoint.tensors if name.startswith("pool.")} == {"0", "1"}


@pytest.mark.parametrize(
    "more",
    [{}, {"pool_size": 2, "num_envs": 1, "rollout_steps": 8}, {"encoder": "tests.runs.helpers:Unusual"}],
)
@pytest.mark.parametrize("updates", [1, 2])
def test_a_resumed_run_ends_bit_for_bit_like_an_unbroken_one(tmp_path, more, updates):
    train(tmp_path / "whole", **GAME | BOLD | more)
    train(tmp_path / "broken", updates, **GAME | BOLD | more)
    assert resume(tmp_path / "broken").is_exact
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")


def test_a_run_on_an_ordinary_environment_has_no_pool(tmp_path):
    train(tmp_path, 1, snapshot_every=1)
    assert "pools" not in latest_checkpoint(tmp_path).values
    assert resume(tmp_path).trainer.steps == 24


def test_a_snapshot_refuses_a_first_observation_that_does_not_fit_with_its_place():
    trainer = make_trainer(settings(**GAME))
    trainer.collector.players[0].observation = "none"
    with pytest.raises(InputError, match=r"^episode env0-seed\d+, step 0: the observation"):
        add_snapshot(trainer, settings(**GAME))
