import pytest
import torch
from torch import nn

from refppo import InputError
from refppo.runs.building import make_trainer
from refppo.runs.state import restore, snapshot
from tests.core.helpers import weights
from tests.helpers import refuses
from tests.runs.helpers import settings


def after_one_step(**changes):
    trainer = make_trainer(settings(**changes))
    trainer.step()
    return trainer, snapshot(trainer, settings(**changes))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"rollout_steps": 5},  # every episode has just ended
        {"env_kwargs": {"continuous": True, "length": 11}, "action_repeat": 2},
        {"memory_size": 2, "sequence_length": 2},
        {"curiosity": 0.5, "encoder": "tests.runs.helpers:encoder"},
        {"encoder": "tests.runs.helpers:Unusual"},
        {"encoder": f"{__name__}:Spectral"},
    ],
    ids=[
        "plain",
        "between episodes",
        "continuous",
        "memory",
        "curiosity",
        "unusual encoder",
        "complex weights",
    ],
)
def test_a_restored_trainer_goes_on_bit_for_bit_though_the_original_went_on_first(changes):
    changes = changes | {"minibatch_size": 3}
    original, checkpoint = after_one_step(**changes)
    expected = [original.step()[:-1] for _ in range(2)]
    restored = make_trainer(settings(**changes))
    assert restore(restored, checkpoint) is None
    assert [restored.step()[:-1] for _ in range(2)] == expected
    assert weights(restored.policy).equal(weights(original.policy))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"env": "tests.runs.helpers:Unrepeatable", "rollout_steps": 5}, {}),
        ({"env": "tests.runs.helpers:Paid", "rollout_steps": 2}, {"env_kwargs": {"rewards": [1, 9, 3]}}),
        ({"env": "tests.runs.helpers:Paid", "rollout_steps": 2}, {"env_kwargs": {"rewards": [1]}}),
    ],
    ids=["another observation", "another reward", "an early end"],
)
def test_where_the_replay_differs_the_weights_are_kept_and_fresh_episodes_begin(before, after):
    original, checkpoint = after_one_step(**before)
    restored = make_trainer(settings(**before | after))
    assert restore(restored, checkpoint).endswith("so fresh episodes begin here")
    assert weights(restored.policy).equal(weights(original.policy))
    assert ([player.chunk.t for player in restored.collector.players], restored.ledger.accounts) == (
        [0, 0],
        {},
    )


def test_what_the_ledger_has_learnt_of_scores_and_of_its_scale_comes_back_as_it_was_then():
    original = make_trainer(settings())
    original.ledger.has_scores, original.ledger.moments.doubt[:] = True, 7
    checkpoint = snapshot(original, settings())
    original.ledger.moments.doubt[:] = 9
    restored = make_trainer(settings())
    restore(restored, checkpoint)
    assert (restored.ledger.has_scores, restored.ledger.moments.doubt.tolist()) == (True, [7])


def test_a_checkpoint_names_the_signals_and_has_the_ledgers_weights_under_torchs_own_names():
    trainer, checkpoint = after_one_step(curiosity=0.5)
    assert checkpoint.values["signals"] == ["environment", "curiosity"]
    assert trainer.ledger.state_dict(prefix="ledger.").keys() <= checkpoint.tensors.keys()


def test_a_restored_policy_knows_that_it_was_trained_with_masks():
    masked = {"env": "tests.environments:Scripted", "env_kwargs": {"info": {"action_mask": [1, 0]}}}
    restored = make_trainer(settings(**masked))
    restore(restored, after_one_step(**masked)[1])
    assert restored.policy.masking.in_training == {True}


def test_a_checkpoint_from_before_scores_and_doubts_has_neither():
    _, checkpoint = after_one_step()
    del checkpoint.values["has_scores"], checkpoint.values["reward_doubt"]
    restored = make_trainer(settings())
    restore(restored, checkpoint)
    assert (restored.ledger.has_scores, restored.ledger.moments.doubt.tolist()) == (False, [0])


def test_a_checkpoint_holds_the_observation_that_each_environment_has_reached():
    trainer, checkpoint = after_one_step()
    reached = [player.observation.tolist() for player in trainer.collector.players]
    assert [saved["observation"].tolist() for saved in checkpoint.values["players"]] == reached
    assert any(reached[0])


def test_weights_of_other_networks_are_refused():
    _, checkpoint = after_one_step(encoder="tests.runs.helpers:encoder")
    with refuses("the saved weights do not fit; restore the encoder and signals that were trained"):
        restore(make_trainer(settings()), checkpoint)


def test_an_environment_whose_spaces_changed_is_refused():
    _, checkpoint = after_one_step(num_envs=1)
    with pytest.raises(InputError, match=r"^the environment has the action space"):
        restore(make_trainer(settings(num_envs=1, env_kwargs={"continuous": True})), checkpoint)


class Spectral(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.weights = nn.Parameter(torch.randn(2, dtype=torch.complex64))

    def forward(self, inputs):
        return (inputs * self.weights).real
