import pytest

from refppo.like import translate
from tests.helpers import refuses
from tests.like.helpers import converted, differences


def test_an_unknown_library_is_refused():
    with refuses("refppo cannot train like 'rllib'; choose from sb3, cleanrl, cleanrl-continuous"):
        converted("rllib")


@pytest.mark.parametrize(("typed", "meant"), [("n_stps", "n_steps"), ("treads", "threads")])
def test_a_misspelt_name_is_answered_with_theirs_or_ours(typed, meant):
    with refuses(f"there is no setting '{typed}'; did you mean {meant}?"):
        converted("sb3", **{typed: 1})


def test_a_name_of_the_other_library_is_refused():
    with refuses(
        "there is no setting 'n_steps'; it is one of Stable-Baselines3's PPO, "
        "which `--like sb3` and Config.like('sb3', ...) convert"
    ):
        converted("cleanrl", n_steps=1)


def test_a_bad_value_is_refused_under_their_name():
    with refuses("n_steps is 0: Input should be greater than or equal to 1"):
        converted("sb3", n_steps=0)


def test_a_later_layer_wins_even_over_a_nested_setting():
    layers = {"policy_kwargs": {"net_arch": [4], "ortho_init": False}}, {"net_arch": [8]}
    settings = translate("sb3", [], {}, *layers).settings
    assert (settings["hidden_sizes"], settings["orthogonal_init"]) == ([8], False)


def test_our_own_name_overrides_and_is_reported_if_it_changes_what_they_would_do():
    given = {"n_steps": 512, "rollout_steps": 64, "epochs": 10, "threads": 2, "total_steps": 9}
    assert converted("sb3", **given).rollout_steps == 64
    assert differences("sb3", **given) == ["rollout_steps is 64, as you gave it, and not 512."]


def test_settings_for_logging_are_listed_and_change_nothing():
    assert converted("sb3", verbose=1, device="cuda") == converted("sb3")
    assert differences("sb3", verbose=1, device="cuda") == [
        "These do not affect learning, and are not applied: verbose, device."
    ]


@pytest.mark.parametrize("library", ["sb3", "cleanrl"])
def test_a_feature_that_the_library_lacks_is_reported_too(library):
    assert differences(library, hidden_sizes=(64, 64)) == differences(library, hidden_sizes=[64, 64]) == []
    assert differences(library, action_repeat=4) == ["action_repeat is 4, as you gave it, and not 1."]
