import gymnasium
import pytest

from refppo import InputError
from refppo.runs.starting import new_settings
from refppo.runs.their_settings import own_settings, settings_like
from tests.environments import Drift, Scripted
from tests.helpers import refuses
from tests.runs.helpers import train

ZOO = """\
default: &usual
  n_timesteps: !!float 1e6
  policy: 'MlpPolicy'
atari:
  n_timesteps: 7
Acrobot-v1:
CartPole-v1:
  <<: *usual
  n_steps: 32  # tuned
  env_kwargs: {a: 1, b: 2}
"""
DRIFT = f"{Drift.__module__}:Drift"


class AtariEnv(Scripted):
    pass


class Needy(Drift):
    closed = 0

    def __init__(self, length):
        super().__init__(length)

    def close(self):
        type(self).closed += 1


def game():
    return gymnasium.Wrapper(AtariEnv())


@pytest.fixture
def like(tmp_path):
    def read(text, library="sb3", **flags):
        (path := tmp_path / "ppo.yml").write_text(text)
        return settings_like(library, path, flags)

    return read


@pytest.mark.parametrize("env", ["CartPole-v1", "gymnasium:CartPole-v1"])
def test_a_zoo_file_gives_the_entry_of_the_environment_and_flags_override_it(like, tmp_path, env):
    settings, report = like(ZOO, env=env, n_envs=2, env_kwargs={"b": 3})
    expected = {"env": env, "total_steps": 10**6, "rollout_steps": 32, "num_envs": 2}
    assert settings.items() >= (expected | {"env_kwargs": {"a": 1, "b": 3}}).items()
    assert report.startswith(
        f"The settings are those of 'CartPole-v1' in {tmp_path / 'ppo.yml'}.\nWhat still"
    )


@pytest.mark.parametrize(
    ("env", "entry", "steps"), [(DRIFT, "default", 10**6), (f"{__name__}:game", "atari", 7)]
)
def test_an_environment_without_an_entry_falls_back_as_in_the_zoo(like, env, entry, steps):
    settings, report = like(ZOO, env=env)
    assert settings["total_steps"] == steps
    assert report.startswith(f"The settings are those of '{entry}' in")


def test_an_environment_that_is_made_to_be_looked_at_gets_its_arguments_and_is_closed(like, monkeypatch):
    monkeypatch.setattr(Needy, "closed", 0)
    like(ZOO, env=f"{__name__}:Needy", env_kwargs={"length": 1})
    assert Needy.closed == 1


def test_a_zoo_file_with_nothing_for_the_environment_is_refused(like, tmp_path):
    with refuses(f"{tmp_path / 'ppo.yml'} has no entry for Drift, and none called default; add one"):
        like("Pendulum-v1: {n_steps: 8}", env=DRIFT)


@pytest.mark.parametrize("text", ["", "policy_kwargs: {ortho_init: true}", "env_kwargs: {length: 3}"])
def test_a_file_of_nothing_but_nested_settings_is_no_zoo_file(like, text):
    assert like(text, env=DRIFT).report.startswith("What still differs")


def test_a_misspelt_setting_is_not_taken_for_an_environment(like):
    with refuses("there is no setting 'n_stps'; did you mean n_steps?"):
        like("n_stps: 8\npolicy_kwrgs: {}", env=DRIFT)


@pytest.mark.parametrize(("continuous", "steps"), [(False, 128), (True, 2048)])
def test_cleanrl_means_the_script_for_the_environments_actions(continuous, steps):
    flags = {"env": DRIFT, "env_kwargs": {"continuous": continuous}}
    assert settings_like("cleanrl", None, flags).settings["rollout_steps"] == steps


def test_a_game_gets_the_defaults_of_ppo_py():
    assert (
        settings_like("cleanrl", None, {"env": "tests.arena.helpers:Bids"}).settings["rollout_steps"] == 128
    )


@pytest.mark.parametrize("name", ["env", "env_id"])
def test_the_environment_may_be_named_in_the_file_or_by_a_flag_which_wins(like, name):
    assert like(f"{name}: CartPole-v1", "cleanrl").settings["env"] == "CartPole-v1"
    assert like("env: CartPole-v1", "cleanrl", **{name: DRIFT}).settings["env"] == DRIFT


def test_a_missing_or_malformed_environment_is_refused(like):
    with refuses("--like needs the environment, as in `refppo train CartPole-v1 --like sb3`"):
        like(ZOO)
    with pytest.raises(InputError, match=r"^env is 3: "):
        like("env: 3", "cleanrl")


def test_an_empty_entry_means_the_defaults(like):
    assert like(ZOO, env="Acrobot-v1").settings == like("", env="Acrobot-v1").settings


def test_an_env_id_is_listed_as_unapplied_only_if_another_environment_is_used(like):
    assert "env_id" not in like("env_id: CartPole-v1", "cleanrl", env_id="CartPole-v1").report
    assert "not applied: env_id." in like("env_id: CartPole-v1", "cleanrl", env=DRIFT).report


def test_a_zoo_file_without_like_is_answered_with_the_flag(tmp_path):
    (path := tmp_path / "ppo.yml").write_text(ZOO)
    with refuses(f"{path} has sections instead of settings; if it is RL Zoo's, add --like sb3"):
        own_settings(path, {})
    path.write_text("env_kwargs: {a: 1}")
    assert own_settings(path, {"env_kwargs": {"b": 2}}) == {"env_kwargs": {"a": 1, "b": 2}}


@pytest.mark.parametrize("library", ["sb3", "cleanrl"])
def test_nothing_of_an_earlier_runs_algorithm_slips_into_a_run_like_another_librarys(tmp_path, library):
    extras = {"signals": ["tests.runs.helpers:Ones"], "encoder": "tests.runs.helpers:encoder", "curiosity": 1}
    train(tmp_path, 1, target_kl=0.1, action_repeat=2, decay_clip_range=True, **extras)
    alone = settings_like(library, None, {"env": DRIFT, "total_steps": 9, "eval_episodes": 2}).settings
    assert dict(new_settings(alone | {"init": tmp_path})) == dict(new_settings(alone)) | {
        "init": str(tmp_path)
    }
