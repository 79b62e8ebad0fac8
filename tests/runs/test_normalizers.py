import random
import threading
from copy import deepcopy
from functools import partial
from itertools import count

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from refppo import InputError
from refppo.episode.nested import leaves
from refppo.runs.normalizers import check_normalizers
from tests.runs.helpers import train

BOX = spaces.Box(0, 50, (3,))
LARGEST = float(np.finfo(np.float32).max)


class Real(gymnasium.Env):
    """Counts its calls, since the check would swallow an error."""

    def __init__(self, space=BOX):
        self.observation_space, self.action_space = deepcopy(space), spaces.Discrete(1000)
        self.np_random, self.calls = np.random.default_rng(5), 0

    def reset(self, *, seed=None, options=None):
        self.calls += 1
        return self.observation_space.sample(), {}

    def step(self, action):
        self.calls += 1
        return self.observation_space.sample(), 1.0, False, False, {}

    def render(self):
        self.calls += 1


class Changing(gymnasium.ObservationWrapper):
    def __init__(self, env, change, state=None):
        super().__init__(env)
        self.change, self.state = change, state

    def observation(self, observation):
        return self.change(self, observation)


class Standardize(wrappers.NormalizeObservation):
    pass


class Centre(gymnasium.ObservationWrapper):
    """By the running mean, and in float32."""

    def __init__(self, env):
        super().__init__(env)
        self.seen = []

    def observation(self, observation):
        self.seen.append(np.hstack(leaves(observation)))
        return (self.seen[-1] - np.mean(self.seen, axis=0)) / (np.std(self.seen, axis=0) + 1)


class ObsNorm(gymnasium.Wrapper):
    """Takes its statistics anew every so many steps, or else when an episode terminates."""

    def __init__(self, env, every=None):
        super().__init__(env)
        self.every, self.seen, self.mean = every, [], 0

    def reset(self, **arguments):
        observation, info = self.env.reset(**arguments)
        return observation - self.mean, info

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.seen.append(observation)
        if len(self.seen) % self.every == 0 if self.every else terminated:
            self.mean = np.mean(self.seen, axis=0)
        return observation - self.mean, reward, terminated, truncated, info


def transformed(env, function):
    return wrappers.TransformObservation(env, function, env.observation_space)


def centred_by_a_closure(env):
    seen = []
    return transformed(env, lambda observation: centred(observation, seen))


def centred(observation, seen):
    seen.append(observation)
    return observation - np.mean(seen, axis=0)


def frozen(env):
    wrapper = wrappers.NormalizeObservation(env)
    wrapper.update_running_mean = False
    return wrapper


def with_a_lock(wrapper):
    wrapper.lock = threading.Lock()
    return wrapper


def in_place(wrapper, observation):
    observation /= 2
    return observation


def shot_noise(draw, observation):
    """How many numbers it draws depends on the observation."""
    return np.array([sum(draw() for _ in range(int(part))) for part in observation])


def own_shot_noise(generator):
    return partial(Changing, change=lambda self, each: shot_noise(self.state.random, each), state=generator)


LEARNERS = {
    "Gymnasium's": (wrappers.NormalizeObservation, "NormalizeObservation"),
    "a subclass": (Standardize, "Standardize"),
    "one that cannot be copied": (lambda env: with_a_lock(Standardize(env)), "Standardize"),
    "an observation wrapper": (Centre, "Centre"),
    "a plain wrapper": (partial(ObsNorm, every=1), "ObsNorm"),
    "one that waits for 32 steps": (partial(ObsNorm, every=32), "ObsNorm"),
    "one that waits for the episode's end": (ObsNorm, "ObsNorm"),
    "a closure": (centred_by_a_closure, "TransformObservation"),
    "a default": (
        lambda env: transformed(env, lambda each, seen=[]: centred(each, seen)),
        "TransformObservation",
    ),
}
OTHERS = {
    "no wrapper": lambda env: env,
    "frozen": frozen,
    "frozen, and cannot be copied": lambda env: with_a_lock(frozen(env)),
    "rewards": wrappers.NormalizeReward,
    "frame stack": partial(wrappers.FrameStackObservation, stack_size=50),
    "time": lambda env: wrappers.TimeAwareObservation(wrappers.TimeLimit(env, 99), normalize_time=True),
    "delay": partial(wrappers.DelayObservation, delay=2),
    "rescale": partial(wrappers.RescaleObservation, min_obs=np.float32(-1), max_obs=np.float32(1)),
    "fixed": partial(transformed, function=lambda observation: (observation - 3) / 7),
    "fixed, in place": partial(Changing, change=in_place),
    "own generator": partial(
        Changing, change=lambda self, each: each + self.state.normal(), state=np.random.default_rng(1)
    ),
    "np_random": partial(Changing, change=lambda self, each: each + self.np_random.normal()),
    "global": partial(Changing, change=lambda self, each: each + np.random.normal() + random.random()),
    "unseeded": partial(Changing, change=lambda self, each: each + np.random.default_rng().normal()),
    "shot noise, own Generator": own_shot_noise(np.random.default_rng(1)),
    "shot noise, own RandomState": own_shot_noise(np.random.RandomState(1)),
    "shot noise, own Random": own_shot_noise(random.Random(1)),
    "shot noise, np_random": partial(Changing, change=lambda self, each: self.np_random.poisson(each)),
    "shot noise, global": partial(Changing, change=lambda self, each: np.random.poisson(each)),
    "a closure over the environment": lambda env: transformed(
        env, lambda each: each + env.np_random.random()
    ),
    "noise from the spaces": partial(
        Changing,
        change=lambda self, each: self.env.observation_space.sample() + self.env.action_space.sample(),
    ),
    "one that renders": partial(Changing, change=lambda self, each: self.render()),
    "one that steps by itself": partial(Changing, change=lambda self, each: self.unwrapped.step(0)[0]),
    "one that needs the environment": partial(Changing, change=lambda self, each: self.unwrapped.calls),
}


def state_of(real):
    generators = real.np_random, real.observation_space.np_random, real.action_space.np_random
    return real.calls, [each.bit_generator.state for each in generators], random.getstate()


@pytest.mark.parametrize("name", LEARNERS)
def test_a_wrapper_that_learns_from_the_observations_is_refused_by_its_name(name):
    wrap, named = LEARNERS[name]
    with pytest.raises(InputError) as error:
        check_normalizers(wrap(Real()))
    assert str(error.value) == (
        f"the wrapper {named} learns from the observations, and a saved agent could not act without "
        "what it learnt; remove it, and leave normalize_observations on, whose statistics are saved"
    )


@pytest.mark.parametrize("depth", range(3))
def test_a_normaliser_is_found_at_any_depth(depth):
    wraps = [wrappers.FlattenObservation, wrappers.RecordEpisodeStatistics]
    wraps.insert(depth, wrappers.NormalizeObservation)
    with pytest.raises(InputError, match="NormalizeObservation"):
        check_normalizers(wraps[0](wraps[1](wraps[2](Real()))))


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(2),
        spaces.Box(0, 255, (4,), np.uint8),
        spaces.Box(-np.inf, np.inf, (1,)),
        spaces.Box(-LARGEST, 0, (2,)),
        spaces.Box(0, LARGEST, (2,)),
        spaces.Dict({"a": spaces.Tuple([spaces.Box(-LARGEST, LARGEST, (2,))])}),
    ],
    ids=["discrete", "bytes", "no bounds", "huge below", "huge above", "huge and nested"],
)
def test_a_normaliser_is_found_in_any_space(space):
    with pytest.raises(InputError, match="Centre"):
        check_normalizers(Centre(Real(space)))


@pytest.mark.parametrize("name", OTHERS)
def test_any_other_wrapper_is_accepted_and_the_real_environment_is_left_as_it_was(name):
    real = Real()
    environment = OTHERS[name](real)
    before = state_of(real)
    check_normalizers(environment)
    assert state_of(real) == before


def test_a_wrapper_that_holds_the_innermost_environment_does_not_reach_it():
    real = Real()
    check_normalizers(Changing(gymnasium.Wrapper(real), lambda self, each: self.state.step(0)[0], real))
    assert real.calls == 0


def test_a_refused_wrapper_has_learnt_nothing_from_the_check():
    by_closure, by_default, by_keyword, real = [], [], [], Real()
    before = state_of(real)
    for wrapper in [
        transformed(real, lambda each: centred(each, by_closure)),
        transformed(real, lambda each, seen=by_default: centred(each, seen)),
        transformed(real, lambda each, *, seen=by_keyword: centred(each, seen)),
        by_attribute := Centre(real),
    ]:
        with pytest.raises(InputError):
            check_normalizers(wrapper)
    assert by_closure == by_default == by_keyword == by_attribute.seen == []
    assert state_of(real) == before


@pytest.mark.parametrize("kind", ["closure", "default", "keyword"])
def test_a_function_that_holds_its_wrapper_works_on_the_copy(kind):
    wrapper = transformed(Real(), None)
    wrapper.seen = []
    wrapper.func = {
        "closure": lambda each: centred(each, wrapper.seen),
        "default": lambda each, self=wrapper: centred(each, self.seen),
        "keyword": lambda each, *, self=wrapper: centred(each, self.seen),
    }[kind]
    # The function learns, and the reset forgets, so they must agree on whose list it is.
    wrapper.reset = partial(forget_and_reset, wrapper)
    check_normalizers(wrapper)
    assert wrapper.seen == []


def forget_and_reset(wrapper, **arguments):
    wrapper.seen.clear()
    return wrappers.TransformObservation.reset(wrapper, **arguments)


@pytest.mark.parametrize(("lasts", "is_refused"), [(21, False), (22, True)])
def test_a_difference_counts_only_if_both_results_come_ten_times_more(lasts, is_refused):
    """Noise that no seed governs, and that happens to follow what was seen for so many trials."""
    trials = count()

    class Lucky(Centre):
        def reset(self, **arguments):
            is_luck_over = self.seen and next(trials) >= lasts
            observation, info = super().reset(**arguments)
            return observation + bool(is_luck_over), info

    try:
        check_normalizers(Lucky(Real()))
    except InputError:
        assert is_refused
    else:
        assert not is_refused


def test_a_wrapper_that_is_not_about_observations_is_not_run():
    written = []

    class Logger(gymnasium.Wrapper):
        def reset(self, **arguments):
            written.append("an episode")
            return self.env.reset(**arguments)

    check_normalizers(Logger(Real()))
    assert written == []


def shown_to_a_suspect(space):
    """What each reset and each step gave, with the actions and the random numbers that it could draw."""
    resets, steps = [], []

    class Norm(gymnasium.Wrapper):
        def draws(self):
            return [each.random() for each in (self.np_random, np.random, *self.generators)]

        def reset(self, **arguments):
            outcome = self.env.reset(**arguments)
            resets.append((outcome, self.draws(), self.env.observation_space, self.env.action_space))
            return outcome

        def step(self, action):
            steps.append((*self.env.step(action), action, self.draws()))
            return steps[-1][:5]

    wrapper = Norm(Real(space))
    wrapper.generators = np.random.default_rng(), np.random.RandomState(), random.Random()
    check_normalizers(wrapper)
    return resets, steps


def test_a_suspect_sees_two_whole_episodes_of_32_samples_and_one_more_sample_at_each_reset():
    space = spaces.Discrete(10**6, seed=0)
    resets, steps = shown_to_a_suspect(space)
    first, *later = (space.sample() for _ in range(65))
    assert [(outcome, *both) for outcome, _, *both in resets] == [
        ((first, {}), space, Real().action_space)
    ] * 4
    assert all(step[5] in Real().action_space for step in steps)
    ends = ([False] * 31 + [True]) * 2
    assert [step[:5] for step in steps] == [(each, 0, end, False, {}) for each, end in zip(later, ends)]


def test_every_check_shows_the_same_actions_and_noise_so_that_its_verdict_is_no_matter_of_luck():
    assert shown_to_a_suspect(spaces.Discrete(9)) == shown_to_a_suspect(spaces.Discrete(9))


def test_made_up_observations_keep_to_real_bounds_and_take_1e20_for_none():
    space = spaces.Box(np.array([3, -1e19, 0, -1e20]), np.array([4, -1e18, 1e20, 0]), dtype=float)
    observations = np.array([step[0] for step in shown_to_a_suspect(space)[1]])
    assert all(map(space.contains, observations))
    assert abs(observations[:, 2:]).max() < 100


def test_made_up_integers_with_no_bounds_are_small():
    steps = shown_to_a_suspect(spaces.Box(-np.inf, np.inf, (1,), np.int64))[1]
    assert max(abs(step[0].item()) for step in steps) < 100


def normalized_cart_pole():
    return wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))


def test_a_stored_run_refuses_a_normaliser(tmp_path):
    with pytest.raises(InputError, match="NormalizeObservation learns from the observations"):
        train(tmp_path, env=f"{__name__}:normalized_cart_pole")
