import math
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch

from refppo import InputError, NotFiniteError
from refppo.core.environments import make_environment, read_reward, reset, step
from tests.core.helpers import small_trainer
from tests.environments import Drift, Scripted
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


@pytest.mark.parametrize("reward", [None, [1, 2], 10**400, torch.ones((), requires_grad=True)])
def test_anything_else_is_no_reward(reward):
    with refuses(f"here: the reward is {reward!r}; give one number"):
        read_reward(reward, "here")


@pytest.mark.parametrize("reward", [math.nan, -math.inf])
def test_a_reward_that_is_not_finite_is_refused_with_its_place(reward):
    with refuses("here: the reward is NaN or infinite", NotFiniteError):
        read_reward(reward, "here")


RESET = (
    "define reset(self, *, seed=None, options=None), and return (observation, info), with a dict as the info"
)
STEP = (
    "define step(self, action), and return (observation, reward, terminated, truncated, info), "
    "with a dict as the info"
)


def giving(result):
    return type("Odd", (Scripted,), {"reset": lambda *_, **__: result, "step": lambda *_: result})()


@pytest.mark.parametrize(
    ("result", "outline"),
    [(np.zeros(2), "one ndarray"), ((0, None), "(int, NoneType)"), ((0, 0.0, {}), "(int, float, dict)")],
)
def test_a_result_of_another_form_is_refused_with_its_outline(result, outline):
    with refuses(f"the environment's reset returned {outline}; {RESET}"):
        reset(giving(result), 0)
    with refuses(f"the environment's step returned {outline}; {STEP}"):
        step(giving(result), 0)


class Old(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None):
        return 0, {}


def test_a_reset_without_options_is_refused_only_under_a_wrapper_that_gives_them():
    assert reset(Old(), 0) == (0, {})
    cause = "Old.reset() got an unexpected keyword argument 'options'"
    with refuses(f"the environment's reset cannot be called ({cause}); {RESET}"):
        reset(gymnasium.Wrapper(Old()), 0)


def test_a_step_that_is_missing_or_takes_no_action_is_refused():
    class Idle(Old):
        def step(self): ...

    with refuses(f"the environment's step is missing; {STEP}"):
        step(gymnasium.Wrapper(Old()), 0)
    with pytest.raises(
        ValueError, match=r"^the environment's step cannot be called \(.*Idle.step\(\) takes 1"
    ):
        step(Idle(), 0)


def test_the_old_form_is_refused_even_where_a_wrapper_meets_it_first():
    cause = "TimeLimit cannot use (ValueError('not enough values to unpack (expected 5, got 4)'))"
    with refuses(f"the environment's step returned what {cause}; {STEP}"):
        step(gymnasium.wrappers.TimeLimit(giving((0, 0, False, {})), 9), 0)
    with pytest.raises(ValueError, match=r"^the environment's reset returned what RecordEpisodeStatistics"):
        reset(gymnasium.wrappers.RecordEpisodeStatistics(giving(np.zeros(3))), 0)


class Buggy(gymnasium.ActionWrapper):
    def action(self, action):
        _, _ = action

    def reset(self, **keywords):
        raise TypeError("my own")


class BuggyInside(Old):
    def step(self, action):
        _, _ = action


def test_an_error_of_the_users_own_is_left_as_it_is():
    for environment in Buggy(Drift()), BuggyInside():
        with pytest.raises(TypeError, match=r"^cannot unpack"):
            step(environment, 0)
    with pytest.raises(TypeError, match=r"^my own"):
        reset(Buggy(Drift()), 0)


@pytest.mark.parametrize(
    ("given", "flag"),
    [
        (np.True_, True),
        (0, False),
        (None, False),
        ([False], False),
        (np.ones(1), True),
        (torch.ones(()), True),
    ],
)
def test_an_ending_is_one_flag_of_any_type(given, flag):
    assert repr(step(giving((0, 0, given, given, {})), 0)[2:4]) == repr((flag, flag))


@pytest.mark.parametrize("given", [{"player": False}, [False, False], "False", 0.5])
def test_anything_else_is_no_flag(given):
    for name, flags in [("terminated", (given, False)), ("truncated", (False, given))]:
        with refuses(f"the environment's step gave {given!r} as {name}; give one bool"):
            step(giving((0, 0, *flags, {})), 0)


class Asked(Scripted):
    def action_masks(self):
        return [1, [0, 1, 0][self.time]]  # which fails once the episode is over

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"options": options}


@pytest.mark.parametrize("ending", [(True, False), (False, True)])
def test_a_mask_method_is_asked_through_wrappers_until_the_episode_is_over(ending):
    environment = make_environment(lambda: gymnasium.Wrapper(Asked(([1, 2, 3], ending), info={"a": 1})))
    assert environment.reset(options=5)[1] == {"options": 5, "action_masks": [1, 0]}
    assert environment.unwrapped.seeds == [None]
    assert [environment.step(7)[1:] for _ in range(3)] == [
        (1, False, False, {"a": 1, "action_masks": [1, 1]}),
        (2, False, False, {"a": 1, "action_masks": [1, 0]}),
        (3, *ending, {"a": 1}),
    ]
    assert environment.unwrapped.actions == [7] * 3


def test_the_outermost_mask_counts_and_may_be_an_attribute():
    def make():
        wrapper = gymnasium.Wrapper(Asked())
        wrapper.action_masks = [0, 1]
        return wrapper

    assert make_environment(make).reset()[1]["action_masks"] == [0, 1]


@pytest.mark.parametrize("result", [(0, None, False, False, {}), (0, 0, True, False, {"episode": 3})])
def test_whatever_a_librarys_wrapper_cannot_use_is_refused(result):
    with pytest.raises(InputError, match=r"^the environment's step returned what RecordEpisodeStatistics"):
        step(gymnasium.wrappers.RecordEpisodeStatistics(giving(result)), 0)


def test_a_wrapper_of_the_users_that_expects_the_old_form_is_named():
    class Mine(gymnasium.Wrapper):
        def step(self, action):
            _, _, _, _ = self.env.step(action)

    with pytest.raises(InputError, match=r"^the environment's step returned what Mine cannot use"):
        step(Mine(giving((0, 0, False, False, {}))), 0)


def test_an_error_in_a_function_that_a_librarys_wrapper_calls_is_the_users_own():
    with pytest.raises(TypeError):
        step(gymnasium.wrappers.TransformReward(giving((0, 0, False, False, {})), lambda each: len(each)), 0)


def test_a_mask_method_that_needs_an_argument_is_refused_and_its_own_errors_are_left():
    class Needy(Scripted):
        def action_masks(self, player): ...

    with pytest.raises(
        InputError, match=r"^\S+action_masks\(\) missing .*'; let it take no argument but self$"
    ):
        reset(make_environment(Needy))
    with pytest.raises(TypeError):
        reset(make_environment(type("Own", (Scripted,), {"action_masks": lambda self: len(self)})))


def test_what_was_made_and_is_refused_is_closed_but_what_the_user_holds_is_not():
    made = Scripted()
    with pytest.raises(InputError, match=r"^got a Scripted"):
        make_environment(made)
    assert not made.closed
    del made.action_space
    with pytest.raises(InputError, match="must set both"):
        make_environment(lambda: made)
    assert made.closed
