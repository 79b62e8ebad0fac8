import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.utils.env_checker import check_env

import refppo.oracle.probes  # noqa: F401
from tests.helpers import refuses

SIGN = Box(-1, 1, (1,))
# The number of observations counts the one that follows the end.
SPACES = {
    "Reward": (9, Discrete(2)),
    "Credit": (5, Discrete(2)),
    "Discount": (7, Discrete(2)),
    "TimeLimit": (7, Discrete(2)),
    "Continuous": (3, Box(-4, 4, (1,))),
    "Masks": (2, Discrete(3)),
    "Memory": (5, Discrete(2)),
    "RewardBox": (9, SIGN),
    "CreditBox": (5, SIGN),
    "DiscountBox": (7, SIGN),
    "TimeLimitBox": (7, SIGN),
    "MemoryBox": (5, SIGN),
}


def make(name):
    return gymnasium.make(f"refppo.oracle.probes:Probe{name}-v0", render_mode=None).unwrapped


def step(name, state, action):
    env = make(name)
    env.enter(state)
    return env.step(action)


def test_these_are_all_the_registered_probes():
    assert {name for name in gymnasium.registry if name.startswith("Probe")} == {
        f"Probe{name}-v0" for name in SPACES
    }


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("name", SPACES)
def test_each_probe_is_a_sound_gymnasium_environment(name):
    env, (size, action_space) = make(name), SPACES[name]
    assert (env.observation_space, env.action_space) == (Box(0, 1, (size,)), action_space)
    check_env(env, skip_render_check=True)


def test_a_step_gives_a_one_hot_observation_and_plain_numbers_and_flags():
    observation, *rest = step("Credit", "fork", np.array([1]))
    assert (observation.tolist(), observation.dtype) == ([0, 1, 0, 0, 0], np.float32)
    assert repr(rest) == "[0.0, False, False, {}]"
    observation, *rest = step("Credit", "rich", 0)
    assert observation.tolist() == [0, 0, 0, 0, 1]
    assert repr(rest) == "[1.0, True, False, {}]"


@pytest.mark.parametrize("sight", ["wait", "choice"])
def test_the_cue_cannot_be_seen_once_it_has_passed(sight):
    env = make("Memory")
    assert env.enter(f"{sight}, after left")[0].tolist() == env.enter(f"{sight}, after right")[0].tolist()


@pytest.mark.parametrize(
    ("state", "mask"),
    [("choice, last forbidden", [1, 1, 0]), ("choice, first forbidden", [0, 1, 1]), ("end", [1, 1, 1])],
)
def test_a_mask_comes_in_the_info_and_from_a_method_in_the_type_that_gymnasium_samples_with(state, mask):
    env = make("Masks")
    given = env.enter(state)[1]["action_mask"]
    assert given.tolist() == env.action_masks().tolist() == mask
    assert mask[env.action_space.sample(given)]


@pytest.mark.parametrize(("action", "reward"), [(-1, 0), (0, 0), (0.01, 1), (5, 1)])
def test_a_positive_box_action_is_action_one(action, reward):
    assert step("RewardBox", "cue 1", [action])[1] == reward


@pytest.mark.parametrize(
    ("action", "reward"), [(-1, 0), (0, 0), (1, 0.5), (2, 1), (2.5, 0.75), (4, 0), (9, 0)]
)
def test_the_continuous_reward_peaks_at_the_best_action_and_is_flat_from_the_bound_on(action, reward):
    assert (
        step("Continuous", "high", [action])[1:3]
        == step("Continuous", "low", [-action])[1:3]
        == (reward, True)
    )


@pytest.mark.parametrize("action", [-1, 2, 0.5])
def test_an_action_outside_the_space_is_refused(action):
    with refuses(f"the action {action} is not in Discrete(2)", ValueError):
        step("Reward", "cue 0", action)


@pytest.mark.slow
def test_a_fresh_process_makes_a_probe_by_its_id_and_loads_no_torch():
    program = (
        "import sys, gymnasium\n"
        "gymnasium.make('refppo.oracle.probes:ProbeReward-v0').reset()\n"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_on_a_probe_without_masks_the_method_allows_every_action():
    env = make("Reward")
    env.reset()
    assert env.action_masks().tolist() == [1, 1]
