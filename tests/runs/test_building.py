from types import SimpleNamespace

import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Tuple

from refppo import Signal
from refppo.runs.building import check_spaces, make_trainer
from tests.helpers import refuses
from tests.runs.helpers import settings


def test_a_trainer_gets_the_environment_encoder_and_signals_that_the_settings_name():
    curiosity = {"curiosity": 2, "curiosity_gamma": 0.5, "curiosity_eta": 3, "curiosity_beta": 0.25}
    names = {"encoder": "tests.runs.helpers:encoder", "signals": ["tests.runs.helpers:Ones"]}
    trainer = make_trainer(settings(env_kwargs={"length": 9}, **names, **curiosity))
    assert [player.environment.length for player in trainer.collector.players] == [9, 9]
    assert trainer.policy.encoder.out_features == 4
    assert trainer.ledger.names == ["environment", "ones", "curiosity"]
    made = trainer.ledger.signals[2]
    assert (made.strength, made.gamma, made.eta, made.beta) == (2, 0.5, 3, 0.25)


@pytest.mark.parametrize("name", ["os:getcwd", "pathlib:Path"])
def test_a_signal_must_be_a_signal_before_it_is_called(name):
    with refuses(f"{name} is not a subclass of refppo.Signal"):
        make_trainer(settings(signals=[name]))


class Layered(Signal):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 2)


def test_layers_that_a_signal_builds_at_once_follow_the_seed_even_a_drawn_one():
    first = make_trainer(settings(signals=[f"{__name__}:Layered"], seed=None))
    again = make_trainer(settings(signals=[f"{__name__}:Layered"], seed=first.config.seed))
    assert first.ledger.signals[1].layer.weight.equal(again.ledger.signals[1].layer.weight)


class Needy(Signal):
    def __init__(self):
        raise KeyError("size")


def test_a_signal_that_cannot_be_made_is_refused():
    with refuses(f"{__name__}:Needy() failed with KeyError('size'); a signal named here gets no arguments"):
        make_trainer(settings(signals=[f"{__name__}:Needy"]))


def nested(box, count=2, key="a"):
    return Dict({key: Tuple([box, Discrete(count)])})


def environment(observation_space, action_space):
    return SimpleNamespace(observation_space=observation_space, action_space=action_space)


TRAINED = nested(Box(0, 1)), Box(0, 1)


@pytest.mark.parametrize(
    "found",
    [
        (nested(Box(0, 1, (2,))), Box(0, 1)),
        (nested(Box(0, 1), count=3), Box(0, 1)),
        (nested(Box(0, 1), key="b"), Box(0, 1)),
        (nested(Box(0, 1)), Box(0, 2)),
    ],
)
def test_only_the_bounds_of_observations_may_differ_from_those_in_training(found):
    check_spaces(environment(nested(Box(-5, 5)), Box(0, 1)), TRAINED)
    kind, part = ("observation", 0) if found[1] == TRAINED[1] else ("action", 1)
    with refuses(f"the environment has the {kind} space {found[part]}, but the policy needs {TRAINED[part]}"):
        check_spaces(environment(*found), TRAINED)


def test_a_game_is_trained_by_self_play_with_one_pool_for_all_environments():
    trainer = make_trainer(settings(env="tests.arena.helpers", pool_size=7))
    first, second = (player.environment.pool for player in trainer.collector.players)
    assert (first, first.size) == (second, 7)
