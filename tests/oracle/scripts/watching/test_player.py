import sys
from functools import singledispatch
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple
from hypothesis import given
from hypothesis import strategies as st

from refppo.oracle.scripts.record import Record, Update
from refppo.oracle.scripts.watching.log import Log, key
from refppo.oracle.scripts.watching.player import Player, tamed

GOING, TERMINATED, TRUNCATED, BOTH = (False, False), (True, False), (False, True), (True, True)


def new_player(number=0, observations=None, actions=None, info=None):
    env = SimpleNamespace(
        observation_space=observations or Discrete(5), action_space=actions or MultiBinary(2)
    )
    return Player(Log(Record()), number, env, spaces, info or {})


def started(*args, **options):
    player = new_player(*args, **options)
    player.reset(None)
    return player


def run_network(player):
    player.log.show([np.zeros((2, 3))])


def act(player, action=0):
    run_network(player)
    return player.step(action)


def play(player, steps):
    """The moments of so many steps, with a reset after each ending."""
    moments = []
    for _ in range(steps):
        moments.append(player.now)
        _, reward, *ending, _ = act(player)
        assert type(reward) is float
        assert (reward, *ending) == (moments[-1].reward, moments[-1].terminated, moments[-1].truncated)
        if any(ending):
            player.reset(None)
    return moments


def endings(moments):
    """The steps, counted from 1, on which an episode ended, and how it did."""
    flags = [(each.terminated, each.truncated) for each in moments]
    return {step: ending for step, ending in enumerate(flags, 1) if any(ending)}


@pytest.mark.parametrize("number", [*range(6), 10_001])
def test_each_kind_of_ending_comes_up_regularly_and_never_on_a_round_step(number):
    # A turn of the plot has 62 steps, and each of its six episodes may wait for one of at most 7.
    found = endings(play(started(number), 2 * 104))
    for first in (1, 53, 105):
        kinds = {ending for step, ending in found.items() if first <= step < first + 104}
        assert kinds == {TERMINATED, TRUNCATED, BOTH}
    assert all(step % 4 and step % 5 for step in found)


def test_an_episode_that_would_end_on_a_round_step_waits_for_the_shortest_that_spares_both():
    # The plot has 7, 13, 10, 13, 13 and 6 steps. The second would end on step 20, and the third then on 36.
    assert endings(play(started(), 73)) == {
        7: TERMINATED,
        7 + 6: TERMINATED,
        26: TRUNCATED,
        26 + 5: TERMINATED,
        41: TERMINATED,
        54: TRUNCATED,
        67: BOTH,
        73: TERMINATED,
    }


def test_the_next_environment_starts_one_episode_further_on_and_no_episode_has_under_four_steps():
    lengths = np.diff([0, *endings(play(started(1), 81))])
    assert lengths.tolist() == [13, 10, 6, 13, 4, 13, 4, 6, 5, 7]


def test_a_reset_in_mid_episode_does_not_move_the_plot_on():
    player = started()
    play(player, 2)
    player.reset(None)
    assert endings(play(player, 7)) == {7: TERMINATED}


@pytest.mark.parametrize("number", [1, 3])
def test_a_script_that_ignores_the_time_limit_meets_a_termination_three_steps_later(number):
    player = started(number)
    assert [act(player)[2:4] for _ in range(17)] == [GOING] * 12 + [TRUNCATED] * 3 + [BOTH] * 2


def test_a_step_past_a_termination_is_truncated_too():
    player = started()
    assert [act(player)[2:4] for _ in range(8)] == [GOING] * 6 + [TERMINATED, BOTH]


@pytest.mark.parametrize(("number", "expected"), [(0, {6: TERMINATED}), (2, {6: TERMINATED}), (1, {})])
def test_every_other_environment_ends_its_second_rollout_on_a_termination(number, expected):
    player = started(number)
    moments = play(player, 3)
    player.log.record.updates.append(Update())
    moments += play(player, 3)
    assert endings(moments) == expected
    assert [each.rollout for each in moments] == [0, 0, 0, 1, 1, 1]


def test_rewards_come_on_every_fourth_step_and_every_other_termination_but_on_no_round_step():
    # Episodes 1, 3 and 7 terminate on steps 13, 31 and 73, and episodes 0 and 4 on steps 7 and 41.
    paid = {step for step, each in enumerate(play(started(), 73), 1) if each.reward}
    assert paid == set(range(1, 74, 4)) - {5, 25, 45, 65} - {41} | {31}


def test_a_truncated_step_has_no_reward():
    assert [step for step, each in enumerate(play(started(1), 13), 1) if each.reward] == [1, 9]


def test_a_reward_is_between_a_half_and_two_in_size_and_positive_two_times_in_three():
    rewards = [each.reward for each in play(started(3), 60) if each.reward]
    generator = np.random.default_rng(3)
    drawn = [(1 if generator.integers(3) < 2 else -1) * generator.uniform(0.5, 2) for _ in rewards]
    assert rewards == drawn
    assert min(rewards) < 0 < max(rewards)


def test_a_new_player_is_before_its_first_episode_and_has_given_nothing_out():
    player = new_player(3)
    assert (player.now.environment, player.now.episode, player.now.step) == (3, -1, 0)
    assert player.log.record.moments == []


def test_each_observation_is_logged_with_its_environment_episode_step_and_seed():
    player = new_player(3, Box(-1, 1, (2, 3)))
    seen = [player.reset(11)[0], act(player)[0], act(player)[0], player.reset(12)[0]]
    moments = player.log.record.moments
    assert [(each.environment, each.episode, each.step, each.seed) for each in moments] == [
        (3, 0, 0, 11),
        (3, 0, 1, None),
        (3, 0, 2, None),
        (3, 1, 0, 12),
    ]
    assert [player.log.unchanged[key(each)] for each in seen] == moments
    assert [each.following for each in moments] == [*moments[1:3], None, None]
    assert player.log.steps == 2


def test_observations_depend_only_on_the_number_and_are_small():
    first, again, other = (
        new_player(number, Box(-np.inf, np.inf, (50,))).reset(seed)[0]
        for number, seed in [(2, 5), (2, 6), (3, 5)]
    )
    assert (first == again).all()
    assert (first != other).all()
    assert abs(first).max() <= 2


def test_a_step_leaves_its_observation():
    player = started(3)
    act(player)
    assert player.log.left == {3: player.log.record.moments[0]}


def test_a_reset_leaves_an_observation_only_if_a_network_has_run_since():
    player = started(3)
    player.reset(None)
    assert player.log.left == {}
    run_network(player)
    player.reset(None)
    assert player.log.left == {3: player.log.record.moments[1]}


def test_steps_that_no_network_chose_change_nothing_until_a_hundred_have_passed():
    player = started(info={"lives": 3})
    player.step(0)
    observation = act(player)[0]
    idle = [player.step(0) for _ in range(101)]
    assert idle[:100] == [(observation, 0.0, False, False, {"lives": 3})] * 100
    assert idle[100] == (observation, 0.0, False, True, {"lives": 3})
    assert (player.log.steps, len(player.log.record.moments)) == (1, 2)


@pytest.mark.parametrize(("number", "length", "ending"), [(0, 7, TERMINATED), (1, 13, TRUNCATED)])
def test_a_skipped_frame_repeats_the_ending(number, length, ending):
    player = started(number)
    for _ in range(length):
        act(player)
    assert player.step(0)[2:4] == ending


def test_the_action_is_kept_as_it_was_sent():
    player, action = started(), np.array([1, 0])
    act(player, action)
    action[:] = 7
    moment = player.log.record.moments[0]
    assert moment.action.tolist() == [1, 0]
    assert not moment.on_bound


def test_a_step_is_placed_in_the_script_even_if_an_installed_library_takes_it():
    player = started()
    run_network(player)
    _, line = singledispatch(player.step)(0), sys._getframe().f_lineno
    assert player.log.record.moments[0].place == f"{__file__}:{line}"


@pytest.mark.parametrize(
    ("number", "expected"), [(-3, True), (5, True), (-1, True), (1, True), (0.99, False), (2, False)]
)
def test_an_action_is_on_a_bound_if_any_part_is_at_an_end_of_the_space_or_of_the_unit_range(number, expected):
    player = started(actions=Box(-3, 5, (2,)))
    act(player, [0.5, number])
    assert player.log.record.moments[0].on_bound is expected


@pytest.mark.parametrize(
    ("choices", "expected"), [(2, {(1, 1)}), (3, {(0, 1, 1), (1, 0, 1), (1, 1, 0), (1, 1, 1)})]
)
def test_any_one_action_or_none_is_illegal_but_two_are_left(choices, expected):
    assert {tuple(each.legal) for each in play(started(actions=Discrete(choices)), 30)} == expected


def test_three_observations_in_four_have_an_illegal_one_of_three_actions():
    moments = play(started(2, actions=Discrete(3)), 200)
    assert np.mean([not each.legal.all() for each in moments]) == pytest.approx(3 / 4, abs=0.075)


def test_the_present_mask_replaces_the_real_one_in_observations_and_infos_with_its_dtype():
    observations = Dict(action_mask=MultiBinary(3), features=Box(-1, 1, (3,)))
    others = {"mask_of_agents": [7, 7], "position": [7, 7, 7], 5: "five"}
    info = {"legal_mask": [7.0, 7.0, 7.0], **others}
    player = new_player(0, observations, Discrete(3), info)
    results = [player.reset(None), *(act(player) for _ in range(4))]
    for (observation, *_, reported), moment in zip(results, player.log.record.moments, strict=True):
        mask = reported.pop("legal_mask")
        assert observation["action_mask"].tolist() == mask.tolist() == moment.legal.tolist()
        assert (observation["action_mask"].dtype, mask.dtype) == (np.int8, float)
        assert reported == others
    assert info["legal_mask"] == [7, 7, 7]


def test_without_discrete_actions_nothing_is_taken_for_a_mask():
    assert new_player(info={"mask": 0.5}).reset(None)[1] == {"mask": 0.5}


def test_features_stay_within_two_of_the_allowed_value_nearest_to_zero():
    space = Box(np.array([-np.inf, 5, -90, -0.5]), np.array([np.inf, 90, -5, 1]), dtype=np.float64)
    small = tamed(space, spaces)
    assert (small.low.tolist(), small.high.tolist()) == ([-2, 5, -7, -0.5], [2, 7, -5, 1])
    assert small.dtype == np.float64
    assert space.high[0] == np.inf


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(), (2, 3)], ids=str)
def test_a_space_is_tamed_in_its_shape_and_without_a_warning(shape):
    assert tamed(Box(-9, 9, shape), spaces).shape == shape


def test_nested_spaces_are_tamed_in_their_order_and_whole_numbers_are_left_alone():
    def nested(size):
        pair = Tuple([Box(-size, size, (3,)), Discrete(9)])
        return Dict([("pair", pair), ("image", Box(0, 255, (2, 3), np.uint8))])

    small = tamed(nested(50), spaces)
    assert small == nested(2)
    assert list(small) == ["pair", "image"]


@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=2).map(sorted))
def test_a_tamed_range_lies_in_the_real_one_and_is_at_most_four_wide(bounds):
    small = tamed(Box(*bounds, (1,), np.float64), spaces)
    assert bounds[0] <= small.low[0] <= small.high[0] <= bounds[1]
    assert small.high[0] - small.low[0] <= 4
