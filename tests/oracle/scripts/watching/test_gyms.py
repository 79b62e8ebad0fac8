import sys
from contextlib import ExitStack
from copy import deepcopy
from importlib import import_module

import gymnasium
import numpy as np
import pytest
from gymnasium.envs import registration
from gymnasium.spaces import Box, Discrete
from gymnasium.utils import env_checker
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import PassiveEnvChecker, TransformObservation

from refppo.oracle.scripts.record import Record
from refppo.oracle.scripts.watching.environments import Environments
from refppo.oracle.scripts.watching.gyms import Guesses, Gyms, OldApi, StandIn
from refppo.oracle.scripts.watching.log import Log

OLD_GYM = """
from types import SimpleNamespace

from gymnasium import spaces

error = SimpleNamespace(Error=LookupError)


class Env:
    pass


class Wrapper(Env):
    def step(self, action):
        return self.env.step(action)


class TimeLimit(Wrapper):
    pass


class Old(Env):
    observation_space, action_space = spaces.Box(-1, 1, (4,)), spaces.Discrete(2)

    def reset(self):
        return "real"


wrappers = SimpleNamespace(TimeLimit=TimeLimit)


def make(id, **options):
    env = {"Toy-v0": Old}[id]()
    env.options = options
    return env
"""


class Toy(gymnasium.Env):
    def __init__(self, **options):
        self.observation_space, self.action_space = Box(-1, 1, (2,)), Discrete(4)
        self.options = options

    def reset(self, **options):
        return "real", options

    def step(self, action):
        return "real", action, False, True, {}


@pytest.fixture
def register(monkeypatch):
    def register(id, entry_point=Toy, **options):
        monkeypatch.setitem(gymnasium.registry, id, registration.EnvSpec(id, entry_point, **options))

    register("Toy-v2")
    return register


@pytest.fixture
def patches(register):
    modules = dict(sys.modules)
    try:
        with ExitStack() as patches:
            yield patches
    finally:
        sys.modules.update(modules)


@pytest.fixture
def log():
    return Log(Record())


@pytest.fixture
def take_over(patches, log):
    def take_over(**guesses):
        gyms = Gyms(Guesses(**guesses))
        gyms.take_over(Environments(log, patches, lambda: None), patches)
        return gyms

    return take_over


def test_at_first_a_script_is_taken_to_be_written_for_this_machine():
    assert Guesses() == Guesses(absent=(), old_api=False, discrete=False, has_gpu=False)


def test_an_installed_environment_is_scripted_and_needs_no_guess(take_over):
    gyms = take_over()
    env = gymnasium.make("Toy-v2", size=3)
    assert env.reset()[0].shape == (2,)
    assert env.unwrapped.options == {"size": 3}
    assert gyms.asked == gyms.notes == {}
    assert "gym" not in sys.modules


def test_a_time_limit_may_be_passed_by_position(take_over):
    take_over()
    assert gymnasium.make("Toy-v2", 200).spec.max_episode_steps == 13


@pytest.mark.filterwarnings("ignore:.*render_mode")
@pytest.mark.parametrize("module", [gymnasium, registration], ids=["gymnasium", "registration"])
def test_no_window_is_opened_but_other_ways_to_render_stay(take_over, module):
    take_over()
    assert module.make("Toy-v2", render_mode="human").unwrapped.options == {}
    assert module.make("Toy-v2", render_mode="ansi").unwrapped.options == {"render_mode": "ansi"}


def test_gymnasiums_checkers_are_kept_away_from_scripted_episodes(take_over):
    take_over()
    env = gymnasium.make("Toy-v2", disable_env_checker=False, max_episode_steps=-1)
    assert not isinstance(env.env, PassiveEnvChecker)
    assert env_checker.check_env(env, skip_render_check=True) is None


@pytest.mark.filterwarnings("ignore:.*(latest versioned|out of date)")
@pytest.mark.parametrize(
    ("asked", "made"), [("Toy-vast-v0", "Toy-vast-v3"), ("Toy-vast-v1", "Toy-vast-v1"), ("Toy", "Toy-v2")]
)
def test_only_a_withdrawn_version_is_replaced_by_the_newest(take_over, register, asked, made):
    register("Toy-vast-v1")
    register("Toy-vast-v3")
    take_over()
    assert gymnasium.make(asked).spec.id == made


@pytest.mark.parametrize(
    ("discrete", "actions"), [(False, "Box(-1.0, 1.0, (3,), float32)"), (True, "Discrete(3)")]
)
@pytest.mark.parametrize("error", [gymnasium.error.DependencyNotInstalled, ImportError])
def test_an_environment_that_cannot_be_made_gets_a_stand_in_and_one_note(
    take_over, register, discrete, actions, error
):
    def refuse():
        raise error("Install Box2D.")

    register("Lander-v1", refuse)
    gyms = take_over(discrete=discrete)
    gymnasium.make("Lander-v1")
    env = gymnasium.make("Lander-v1")
    assert (env.observation_space, str(env.action_space)) == (Box(-np.inf, np.inf, (8,)), actions)
    assert (env.spec.id, env.spec.max_episode_steps) == ("StandIn-v0", 13)
    observation, info = env.reset(seed=2)
    assert (observation.shape, info) == ((8,), {})
    assert env.render() is None
    assert gyms.asked == {"discrete": None}
    assert gyms.notes == {
        f"Lander-v1 could not be made, so it was taken to have 8 features and the actions {actions}. "
        "Install Box2D.": None
    }


def test_an_unknown_name_is_reported_with_the_error_for_its_whole_id(take_over, monkeypatch):
    def refuse(id):
        raise gymnasium.error.NameNotFound(f"There is no {id}.")

    monkeypatch.setattr(registration, "_find_spec", refuse)
    gyms = take_over(discrete=True)
    gymnasium.make("To-v1")
    assert list(gyms.notes) == [
        "To-v1 could not be made, so it was taken to have 8 features and the actions Discrete(3). "
        "There is no To-v1."
    ]


def test_an_environments_own_bug_is_the_scripts_error(take_over, register):
    register("Buggy-v0", lambda: 1 / 0)
    take_over()
    with pytest.raises(ZeroDivisionError):
        gymnasium.make("Buggy-v0")


def test_a_stand_in_has_no_steps_of_its_own():
    with pytest.raises(gymnasium.error.ResetNeeded):
        StandIn(discrete=True).step(0)


@pytest.mark.parametrize("module", [gymnasium, registration], ids=["gymnasium", "registration"])
def test_a_vector_is_made_of_single_environments_in_this_process(take_over, register, log, module):
    register("Herd-v0", vector_entry_point=lambda **options: "written as a vector")
    take_over()
    envs = module.make_vec("Herd-v0", 3, "vector_entry_point", size=5)
    assert type(envs) is SyncVectorEnv
    assert envs.reset()[0].shape == (3, 2)
    assert log.environments == {0, 1, 2}
    assert envs.envs[0].unwrapped.options == {"size": 5}
    assert module.make_vec("Herd-v0").num_envs == 1


def test_observations_can_be_transformed_with_or_without_a_new_space(take_over):
    take_over()
    env = TransformObservation(Toy(), len)
    assert (env.reset()[0], env.observation_space) == (2, Box(-1, 1, (2,)))
    assert TransformObservation(Toy(), len, Discrete(5)).observation_space == Discrete(5)


def test_the_old_api_has_no_info_at_a_reset_and_four_results_from_a_step():
    class Echo(Toy):
        def reset(self, **options):
            return options, {}

    env = OldApi(Echo())
    assert env.reset(seed=4) == {"seed": 4}
    assert env.step(3) == ("real", 3, True, {"TimeLimit.truncated": True})


def test_the_old_api_has_what_scripts_asked_of_gyms_environments():
    env = OldApi(gymnasium.Wrapper(Toy(size=3)))
    assert env.options == {"size": 3}
    assert env.reward_range == (-np.inf, np.inf)
    assert env.seed(4) is env.render("human", close=True) is None


def test_an_environment_with_the_old_api_can_be_copied_and_passes_on_no_special_name():
    env = OldApi(Toy(size=3))
    assert deepcopy(env).options == {"size": 3}
    env.unwrapped.__special__ = 5
    with pytest.raises(AttributeError, match=r"^__special__$"):
        _ = env.__special__


@pytest.mark.parametrize(("old_api", "results"), [(False, 5), (True, 4)])
def test_gymnasium_stands_in_for_an_absent_gym_with_either_api(take_over, old_api, results):
    gyms = take_over(absent=("gym",), old_api=old_api)
    assert gyms.asked == {}
    env = import_module("gym").make("Toy-v2", size=3)
    env.reset()
    assert len(env.step(0)) == results
    assert env.unwrapped.options == {"size": 3}
    assert gyms.asked == {"old_api": None}


def test_an_absent_gym_has_gymnasiums_own_parts_until_the_run_ends(take_over, patches):
    take_over(absent=("gym",))
    assert import_module("gym").Env is gymnasium.Env
    assert import_module("gym.spaces.box").Box is Box
    patches.close()
    assert {"gym", "gym.spaces.box"}.isdisjoint(sys.modules)
    assert {"gymnasium", "gymnasium.spaces.box", "numpy"} <= sys.modules.keys()


def test_an_installed_gym_is_scripted_and_gets_only_the_ids_and_options_that_it_knows(
    project, tmp_path, monkeypatch, take_over
):
    project("gym/__init__.py", OLD_GYM)
    monkeypatch.syspath_prepend(tmp_path)
    gyms = take_over()
    gym = import_module("gym")
    env = gym.make("Toy-v0", render_mode="human", size=3)
    assert env.options == {"size": 3}
    assert env.reset().shape == (4,)
    with pytest.raises(KeyError, match=r"^'Lander-v1'$"):
        gym.make("Lander-v1")
    assert gyms.asked == gyms.notes == {}
