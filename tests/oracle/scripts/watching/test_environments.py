import threading
from contextlib import ExitStack
from inspect import signature
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from gymnasium.wrappers import TimeLimit, TransformReward

from refppo.oracle.scripts.record import Record
from refppo.oracle.scripts.watching.environments import Environments, old_step
from refppo.oracle.scripts.watching.log import Log

GOING = ("real", 9, False, False, {})


class Real(gymnasium.Env):
    """Its steps give these results in turn, and then the last for ever."""

    def __init__(self, *results, first=("real", {})):
        self.observation_space, self.action_space = Box(-1, 1, (2,)), Discrete(3)
        self.first, self.results = first, results or [("real", 9, True, False, {})]
        self.resets, self.actions = [], []

    def reset(self, seed=None, options=None):
        self.resets.append((seed, options))
        return self.first

    def step(self, action):
        self.actions.append(action)
        return self.results[min(len(self.actions), len(self.results)) - 1]

    def action_masks(self):
        return "real mask"

    def action_mask(self, state):
        return f"real mask of {state}"


class Heir(Real):
    def reset(self, seed=None, options=None):
        return "heir", super().reset(seed, options)[1]


@pytest.fixture
def environments():
    with ExitStack() as patches:
        yield Environments(Log(Record()), patches, lambda: None)


@pytest.fixture
def log(environments):
    environments.take_over(gymnasium)
    return environments.log


def act(log, env):
    log.show([np.zeros((5, 2))])
    return env.step(1)


def in_thread(function, number):
    thread = threading.Thread(target=function)
    thread.number = number
    thread.start()
    thread.join()


@pytest.mark.parametrize("kind", [Real, Heir])
def test_an_environment_follows_the_plot_after_one_real_episode(log, kind):
    env = kind(GOING, GOING, ("real", 9, True, False, {}))
    observation, info = env.reset()
    assert observation in env.observation_space
    assert info == {}
    assert [act(log, env)[2] for _ in range(7)] == [False] * 6 + [True]
    env.reset()
    assert (len(env.resets), len(env.actions)) == (1, 3)
    assert all(action in env.action_space for action in env.actions)
    assert log.record.moments[0].action == 1


def test_a_class_that_is_defined_later_is_scripted_too(log):
    class Late(Real):
        def step(self, action):
            return "late", 9, True, False, {}

    env = Late()
    env.reset()
    assert act(log, env)[0] in env.observation_space


def test_all_is_real_again_afterwards(environments, log):
    environments.patches.close()

    class Late(Real):
        def reset(self):
            return "late"

    assert (Real().reset(), Late().reset()) == (("real", {}), "late")
    env = TimeLimit(Real(GOING), 2)
    env.reset()
    assert [env.step(0)[3] for _ in range(2)] == [False, True]


def test_a_scripted_method_keeps_its_signature(log):
    assert list(signature(Real().reset).parameters) == ["seed", "options"]


def test_wrappers_work_as_usual(log):
    env = TransformReward(Real(), lambda reward: reward + 100)
    env.reset()
    assert act(log, env)[1] == log.record.moments[0].reward + 100


def test_a_seed_is_noted_however_it_is_passed(log):
    env = Real()
    env.reset(4, {"level": 2})
    env.reset(seed=5, options={})
    env.reset()
    assert [each.seed for each in log.record.moments] == [4, 5, None]
    assert env.resets == [(4, {"level": 2})]


def test_an_environment_without_a_space_of_observations_stays_real(log):
    without, odd = Real(GOING), Real(GOING)
    del without.observation_space
    odd.observation_space = (2, 3)
    for env in (without, odd):
        assert env.reset(seed=4) == ("real", {})
        assert env.step(2) == GOING
        assert (env.resets, env.actions) == ([(4, None)], [2])
    assert log.record.moments == []


def test_the_run_can_be_ended_before_a_step(environments, log):
    def stop():
        raise KeyboardInterrupt

    environments.before_step, env = stop, Real()
    env.reset()
    with pytest.raises(KeyboardInterrupt):
        act(log, env)
    assert log.steps == 0


def test_infos_have_all_that_the_real_episode_reported_except_its_time_limit(log):
    first = {"level": 1}
    last = ("real", 9, True, False, {"score": 3, "TimeLimit.truncated": True})
    env = Real(("real", 9, False, False, {"lives": 2}), last, first=("real", first))
    assert env.reset()[1] == act(log, env)[4] == {"level": 1, "lives": 2, "score": 3}
    assert first == {"level": 1}


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ((True, False, {}), False),
        ((False, True, {}), True),
        ((True, {}), False),
        ((True, {"TimeLimit.truncated": True}), True),
    ],
)
def test_the_end_of_the_real_episode_shows_a_time_limit(log, last, expected):
    env = Real(GOING, ("real", 9, *last))
    env.reset()
    assert log.record.has_time_limit is expected
    assert len(env.actions) == 2


def test_the_first_real_episode_has_at_most_two_thousand_steps_and_later_ones_have_one(log):
    first, second = Real(GOING), Real(GOING)
    first.reset()
    second.reset()
    assert (len(first.actions), len(second.actions)) == (2000, 1)


def test_a_time_limit_wrapper_tells_the_scripted_limit_and_spares_the_real_episode(log):
    env = TimeLimit(Real(GOING), max_episode_steps=500)
    env.reset()
    assert env._max_episode_steps == 13
    assert log.record.has_time_limit is True
    assert len(env.unwrapped.actions) == 1


def test_a_time_limit_wrapper_leaves_the_counting_to_the_player(log):
    env = TimeLimit(Real(), 2)
    env.reset()
    assert [env.step(0)[3] for _ in range(15)] == [False] * 15


def test_a_real_step_may_fail(log):
    class Strict(Real):
        def step(self, action):
            raise ValueError("illegal")

    env = Strict(first=("real", {"level": 1}))
    assert env.reset()[1] == {"level": 1}


def test_a_real_reset_that_fails_is_the_scripts_error_and_others_are_still_scripted(log):
    class Broken(Real):
        def reset(self):
            raise ValueError("no level")

    with pytest.raises(ValueError, match=r"^no level$"):
        Broken().reset()
    assert Real().reset()[0].shape == (2,)


@pytest.mark.parametrize(
    "space", [Box(-1, 1, (2,)), Tuple([Discrete(2), Dict(cards=Discrete(3)), Discrete(4)])]
)
def test_an_environment_with_the_old_api_keeps_it(log, space):
    env = Real(("real", 9, True, {}), first=space.sample())
    env.observation_space = space
    assert env.reset() in space
    assert [act(log, env)[2:] for _ in range(7)] == [(False, {})] * 6 + [(True, {})]


def test_environments_are_numbered_by_worker_and_then_in_the_order_of_their_start(log):
    Real().reset()
    for worker in (2, 1, 2):
        in_thread(Real().reset, worker)
    Real().reset()
    Real().reset()
    assert [each.environment for each in log.record.moments] == [0, 20_000, 10_000, 20_001, 1, 2]


def test_a_real_episode_in_one_thread_leaves_the_others_scripted(log):
    class Slow(Real):
        def reset(self):
            in_thread(Real().reset, 1)
            return super().reset()

    Slow().reset()
    assert [each.environment for each in log.record.moments] == [10_000, 0]


def test_mask_methods_give_a_copy_of_the_present_mask(log):
    env = Real()
    env.reset()
    for _ in range(3):
        act(log, env)
        legal = log.record.moments[-1].legal.tolist()
        env.action_masks()[:] = False
        assert env.action_masks().tolist() == env.action_mask(4).tolist() == legal


def test_mask_methods_are_real_before_a_reset_and_without_discrete_actions(log):
    env = Real()
    assert env.action_mask(state=4) == "real mask of 4"
    env.action_space = Box(-1, 1, (3,))
    env.reset()
    assert env.action_masks() == "real mask"


def test_a_mask_that_is_no_method_is_left_alone(log):
    class Fixed(Real):
        action_mask = (1, 0, 1)

    assert Fixed().action_mask == (1, 0, 1)


def library_of(base):
    class Wrapper(base):
        def step(self, action):
            return self.env.step(action)

    wrappers = SimpleNamespace(TimeLimit=type("TimeLimit", (Wrapper,), {}))
    return SimpleNamespace(Env=base, Wrapper=Wrapper, wrappers=wrappers, spaces=gymnasium.spaces)


def test_a_library_whose_base_is_a_plain_class_is_scripted(environments):
    library = library_of(type("Env", (), {}))
    environments.take_over(library)

    class Late(library.Env):
        observation_space, action_space = Box(-1, 1, (2,)), Discrete(3)

        def reset(self):
            return "real"

    assert Late().reset().shape == (2,)


def test_a_librarys_own_hook_still_sees_each_new_class_and_its_options(environments):
    class Env:
        def __init_subclass__(cls, colour=None):
            cls.colour = colour

    environments.take_over(library_of(Env))

    class Late(Env, colour="red"):
        pass

    assert vars(Late)["colour"] == "red"


@pytest.mark.parametrize(
    ("terminated", "truncated", "done", "added"),
    [
        (False, False, False, {}),
        (True, False, True, {}),
        (False, True, True, {"TimeLimit.truncated": True}),
        (True, True, True, {"TimeLimit.truncated": False}),
    ],
)
def test_an_old_step_has_one_flag_and_tells_of_the_time_limit_in_its_info(terminated, truncated, done, added):
    assert old_step("seen", 2, terminated, truncated, {"lives": 3}) == ("seen", 2, done, {"lives": 3} | added)
