import math

import pydantic
import pytest

from refppo import Config
from refppo.arena.matches import Schedule
from tests.helpers import refuses


def test_a_misspelt_setting_is_answered_with_the_nearest():
    with refuses("there is no setting 'gama'; did you mean gamma?"):
        Config(gama=0.9)


@pytest.mark.parametrize("name", ["colour", "self", "l"])
def test_an_unknown_setting_points_to_the_list(name):
    with refuses(f"there is no setting '{name}'; `refppo train --help` lists them"):
        Config(**{name: 1})


@pytest.mark.parametrize("number", [math.nan, math.inf])
def test_a_number_that_is_not_finite_is_refused(number):
    with refuses(f"learning_rate is {number}: Input should be a finite number"):
        Config(learning_rate=number)


@pytest.mark.parametrize("name", ["epochs", "gamma", "seed"])
def test_true_is_no_number(name):
    with refuses(f"{name} is True: it needs a value, not true or false"):
        Config(**{name: True})


def test_a_count_may_be_written_as_a_float_only_if_it_is_whole():
    assert Config(total_steps=1e6).total_steps == 1_000_000
    with refuses("epochs is 2.5: Input should be a valid integer, got a number with a fractional part"):
        Config(epochs=2.5)


def test_a_config_cannot_change_behind_a_trainers_back():
    with pytest.raises(pydantic.ValidationError, match="frozen"):
        Config().gamma = 2


def test_every_setting_carries_its_reason():
    assert all(field.description for field in Config.model_fields.values())


@pytest.mark.parametrize("word", ["None", "none"])
def test_the_word_none_turns_off_a_setting_that_can_be_off_and_is_refused_for_any_other(word):
    assert Config(target_kl=word).target_kl is None
    with refuses(f"gamma is '{word}': Input should be a valid number, unable to parse string as a number"):
        Config(gamma=word)


def test_settings_that_are_not_the_algorithms_are_answered_with_their_own_names():
    with refuses("there is no setting 'episode'; did you mean episodes?"):
        Schedule(episode=1)
