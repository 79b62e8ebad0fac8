import sys

import pytest

from refppo import Curiosity, InputError
from refppo.runs.settings import Settings, resumed_settings
from refppo.runs.stopping import Stopper
from tests.helpers import refuses


def test_by_default_a_run_is_plain_ppo_that_stops_only_at_total_steps():
    settings = Settings(env="A")
    assert (settings.env_kwargs, settings.signals, settings.tensorboard) == ({}, (), False)
    for name in (
        "encoder",
        "curiosity",
        "max_seconds",
        "target_return",
        "patience",
        "eval_every",
        "eval_env",
    ):
        assert getattr(settings, name) is None


def test_the_documented_intervals_and_sizes():
    settings = Settings(env="A")
    assert (settings.window, settings.checkpoint_every, settings.keep_checkpoints) == (100, 50_000, 3)
    assert (settings.eval_episodes, settings.eval_max_steps) == (20, None)
    assert (settings.pool_size, settings.snapshot_every) == (5, 2048)


def test_curiosity_has_the_same_defaults_here_as_in_python():
    settings, curiosity = Settings(env="A"), Curiosity()
    ours = settings.curiosity_gamma, settings.curiosity_eta, settings.curiosity_beta
    assert ours == (curiosity.gamma, curiosity.eta, curiosity.beta)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ("A", {"a": 1})),
        ({"eval_env": "A"}, ("A", {"a": 1})),
        ({"eval_env": "B"}, ("B", {})),
        ({"eval_env_kwargs": {"b": 2}}, ("A", {"a": 1, "b": 2})),
        ({"eval_env_kwargs": {"a": 3}}, ("A", {"a": 3})),
        ({"eval_env": "B", "eval_env_kwargs": {"b": 2}}, ("B", {"b": 2})),
    ],
)
def test_arguments_are_inherited_only_when_testing_on_the_training_environment(given, expected):
    assert Settings(env="A", env_kwargs={"a": 1}, **given).test_environment() == expected


def test_a_resumed_run_keeps_its_settings_and_may_change_when_it_stops_saves_and_evaluates():
    stored = Settings(env="A", gamma=0.5, epochs=3)
    numbers = "total_steps max_seconds target_return patience window checkpoint_every keep_checkpoints"
    changes = dict.fromkeys([*numbers.split(), "eval_every", "eval_episodes", "eval_max_steps"], 7)
    changes |= {"tensorboard": True, "eval_env": "B", "eval_env_kwargs": {"b": 2}}
    assert dict(resumed_settings(stored, changes | {"gamma": 0.5})) == dict(stored) | changes


def test_a_resumed_run_may_not_change_what_it_learns():
    with refuses("this run has gamma 0.5, not 0.9; go back to that value, or start another run"):
        resumed_settings(Settings(env="A", gamma=0.5), {"gamma": 0.9})


def test_a_window_is_at_most_what_python_can_count():
    assert Stopper(Settings(env="any", window=sys.maxsize)).reason(1) is None
    with pytest.raises(InputError, match=r"^window is \d+: Input should be less than or equal to"):
        Settings(env="any", window=sys.maxsize + 1)
