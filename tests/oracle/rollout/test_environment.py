from copy import copy

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from refppo import oracle


def play(environment, episodes):
    """Each episode as its steps: observation, reward, terminated, truncated, info."""
    played = []
    for _ in range(episodes):
        environment.reset()
        played.append([])
        for _ in range(12):
            played[-1].append(environment.step(0))
            if any(played[-1][-1][2:4]):
                break
    return played


def plot(episodes):
    return [(len(steps), *steps[-1][2:4]) for steps in episodes]


def test_the_plot_has_every_ending_and_repeats_and_each_environment_starts_one_episode_later():
    script = oracle.Script()
    whole = [(3, 0, 1), (2, 1, 0), (4, 1, 1), (1, 0, 1), (10, 0, 1), (1, 1, 0), (3, 0, 1)]
    assert plot(play(script.make(), 7)) == whole
    assert plot(play(script.make(), 6)) == whole[1:]


def test_a_spare_reset_skips_no_episode_of_the_plot():
    script = oracle.Script()
    environment = script.make()
    environment.reset()
    assert plot(play(environment, 1)) == [(3, 0, 1)]
    assert [(entry.episode, entry.step) for entry in script.log] == [(0, 0), (1, 0), (1, 1), (1, 2), (1, 3)]


def test_the_log_numbers_an_environments_episodes_in_turn():
    script = oracle.Script()
    play(script.make(), 4)
    assert [entry.episode for entry in script.log if entry.step == 0] == [0, 1, 2, 3]


def test_rewards_are_0_at_time_limits_and_otherwise_1_to_3_of_either_sign():
    steps = [step for episode in play(oracle.Script().make(), 60) for step in episode]
    assert {step[1] for step in steps if step[3]} == {0}
    assert {np.floor(step[1]) for step in steps if not step[3]} == {-3, -2, 1, 2}
    assert {tuple(map(type, step[1:4])) for step in steps} == {(float, bool, bool)}


def test_observations_fill_their_space_and_never_repeat():
    environment = oracle.Script().make()
    observations = np.array([step[0] for episode in play(environment, 60) for step in episode])
    low, high = np.float32([[-2, -1, 0, 1], [0, 1, 2, 3]])
    assert environment.observation_space == Box(low, high)
    assert all(observation in environment.observation_space for observation in observations)
    assert np.allclose([observations.min(axis=0), observations.max(axis=0)], [low, high], atol=0.2)
    assert len(np.unique(observations, axis=0)) == len(observations)


@pytest.mark.filterwarnings("error")
def test_the_action_spaces_are_those_of_the_manual():
    spaces = [oracle.Script(kind).make().action_space for kind in ("discrete", "masked", "continuous")]
    assert spaces == [Discrete(3), Discrete(3), Box(np.float32([-2, -0.5]), np.float32([2, 3]))]
    assert oracle.Script().make().reset()[1] == {}


def test_a_mask_forbids_one_action_or_none_and_can_be_sampled_with():
    environment, masks = oracle.Script("masked").make(), []
    for _ in range(200):
        mask = environment.reset()[1]["action_mask"]
        environment.action_masks().fill(False)
        assert environment.action_masks().tolist() == mask.tolist()
        masks.append(tuple(mask))
    assert mask[environment.action_space.sample(mask)]
    assert set(masks) == {(0, 1, 1), (1, 0, 1), (1, 1, 0), (1, 1, 1)}
    assert 35 < masks.count((1, 1, 1)) < 65  # a quarter


def test_an_action_is_logged_as_it_was_when_sent():
    script, action = oracle.Script("continuous"), np.array([[0.5, 9]])
    environment = script.make()
    environment.reset()
    environment.step(action)
    action[:] = 0
    assert script.log[0].action.tolist() == [0.5, 9]


def test_a_step_before_any_reset_is_refused():
    environment = oracle.Script().make()
    with pytest.raises(oracle.InputError) as caught:
        environment.step(0)
    assert str(caught.value) == "a scripted environment needs a reset before this step: check the adapter"


def test_a_rollout_of_a_power_of_two_ends_in_mid_episode():
    ends = np.cumsum([len(steps) for steps in play(oracle.Script().make(), 80)])
    assert ends[-1] > 256
    assert not set(ends) & {2**power for power in range(9)}


def test_an_action_of_another_shape_is_refused():
    environment = oracle.Script().make()
    environment.reset()
    with pytest.raises(oracle.InputError) as caught:
        environment.step([0, 1])
    assert str(caught.value) == "the adapter sends [0, 1] as an action of Discrete(3)"


def test_the_first_environment_ends_no_episode_on_a_round_number_of_steps_and_the_others_keep_the_plot():
    script = oracle.Script()
    first, second = ([len(steps) for steps in play(script.make(), 300)] for _ in range(2))
    ends = np.cumsum(first)
    assert (ends % 16).all()
    assert (ends % 50).all()
    longer = np.subtract(first, [3, 2, 4, 1, 10, 1] * 50)
    assert longer.tolist() == [
        int(end % 16 == 1 or end % 50 == 1) and more for end, more in zip(ends, longer > 0)
    ]
    assert second == [2, 4, 1, 10, 1, 3] * 50


def test_a_step_past_the_end_pays_nothing_and_sets_both_flags():
    script = oracle.Script()
    environment = script.make()
    play(environment, 1)
    observation, *outcome, info = environment.step(0)
    assert (outcome, info, tuple(observation)) == ([0, True, True], {}, script.log[-1].observation)
    assert [(entry.step, entry.acted, entry.overrun) for entry in script.log[2:]] == [
        (2, True, False),
        (3, False, True),
        (4, False, False),
    ]


def test_a_step_past_the_end_is_logged_in_the_same_episode_and_not_counted():
    script = oracle.Script()
    environment = script.make()
    environment.reset(seed=0)
    for _ in range(4):  # the first episode has 3
        environment.step(0)
    first, *_, last = script.log
    assert (last.environment, last.episode, last.step, last.luck) == (0, 0, 4, first.luck)
    assert environment.steps_taken == 3


def test_an_entry_of_the_log_equals_only_itself():
    script = oracle.Script()
    script.make().reset()
    [entry] = script.log
    assert entry in {entry}
    assert entry != copy(entry)
