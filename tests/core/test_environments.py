import math
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest

from refppo import NotFiniteError
from refppo.core.environments import make_environment, read_reward
from tests.core.helpers import small_trainer
from tests.environments import Drift
from tests.helpers import refuses

REMEDY = "give a Gymnasium id, module:Id or module:function, and arguments that it takes"


def test_an_id_gives_the_registered_environment_with_the_arguments():
    environment = make_environment("Pendulum-v1", g=3)
    assert (environment.unwrapped.g, environment.spec.max_episode_steps) == (3, 200)


@pytest.mark.parametrize("source", [Drift, "tests.environments:Drift"])
def test_a_function_or_its_name_is_called_with_the_arguments(source):
    assert make_environment(source, length=7).length == 7


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    """It registers Drift under its class's name with a time limit, and under a versioned name."""
    (tmp_path / "own_tasks.py").write_text(
        "import gymnasium\n"
        "from tests.environments import Drift\n"
        "gymnasium.register('Drift', Drift, max_episode_steps=3)\n"
        "gymnasium.register('Wander-v2', Drift, max_episode_steps=4)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield
    del gymnasium.registry["Drift"], gymnasium.registry["Wander-v2"], sys.modules["own_tasks"]


@pytest.mark.filterwarnings("ignore:.*latest versioned")
@pytest.mark.usefixtures("own_module")
@pytest.mark.parametrize(("name", "limit"), [("Wander-v2", 4), ("Wander", 4), ("Drift", 3)])
def test_a_module_may_register_the_id_which_then_wins_over_a_function(name, limit):
    assert make_environment(f"own_tasks:{name}").spec.max_episode_steps == limit


def test_gymnasiums_checker_does_not_warn_of_a_stray_observation(recwarn):
    environment = make_environment("CartPole-v1")
    environment.unwrapped.observation_space = gymnasium.spaces.Box(5, 6, (4,))
    environment.reset(seed=0)
    assert not recwarn.list


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("Zzz-v0", "NameNotFound: Environment `Zzz` doesn't exist."),
        ("no_such_module:make", "ModuleNotFoundError: No module named 'no_such_module'"),
        ("tests.environments:Drift", "TypeError: Drift.__init__() got an unexpected keyword argument 'size'"),
    ],
)
def test_an_environment_that_cannot_be_made_is_refused_with_the_cause(source, cause):
    with refuses(f"cannot make the environment '{source}' ({cause}); {REMEDY}"):
        make_environment(source, size=1)


def test_a_vector_environment_is_refused():
    vector = gymnasium.vector.SyncVectorEnv([Drift])
    for source in (vector, lambda: vector):
        with refuses("a vector environment was given; give what makes a single one, and set num_envs"):
            make_environment(source)


@pytest.mark.parametrize(("source", "kind"), [(Drift(), "Drift"), (dict, "dict")])
def test_an_instance_or_a_function_that_makes_something_else_is_refused(source, kind):
    with refuses(f"got a {kind}; give an id, or a function that makes a gymnasium.Env"):
        make_environment(source)


@pytest.mark.parametrize("only", ["observation_space", "action_space"])
def test_an_environment_needs_both_spaces(only):
    with refuses("Half must set both its observation_space and its action_space"):
        make_environment(type("Half", (gymnasium.Env,), {only: gymnasium.spaces.Discrete(2)}))


def test_each_environment_must_be_a_new_one_even_under_new_wrappers():
    with refuses("the function gave the same environment twice; make a new one at each call"):
        small_trainer(partial(gymnasium.Wrapper, Drift()))


@pytest.mark.parametrize("reward", [2, np.float32(2), np.array([2.0])])
def test_a_reward_is_one_number_of_any_type(reward):
    assert repr(read_reward(reward, "here")) == "2.0"


@pytest.mark.parametrize("reward", [None, [1, 2]])
def test_anything_else_is_no_reward(reward):
    with refuses(f"here: the reward is {reward}; give one number"):
        read_reward(reward, "here")


@pytest.mark.parametrize("reward", [math.nan, -math.inf])
def test_a_reward_that_is_not_finite_is_refused_with_its_place(reward):
    with refuses("here: the reward is NaN or infinite", NotFiniteError):
        read_reward(reward, "here")
