from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit, TransformReward

from refppo.core.scores import Ending, read_score, running_score
from refppo.core.timing import Stopwatch
from tests.core.helpers import small_trainer
from tests.environments import TERMINATED, TRUNCATED, Arcade, Lives, Scripted, arcade
from tests.helpers import refuses


def reported(make, steps, updates=1):
    """Both ways of learning report the same."""
    one, other = (small_trainer(make, num_envs=1, rollout_steps=steps) for _ in range(2))
    finished = [each for _ in range(updates) for each in one.step().episodes]
    assert finished == [each for _ in range(updates) for each in other.update(other.collect()).episodes]
    return [(each.total_reward, each.length) for each in finished]


def halved(environment):
    return TransformReward(environment, lambda reward: reward / 2)


def test_the_recorded_return_is_reported_though_a_wrapper_scales_the_rewards():
    assert reported(lambda: halved(RecordEpisodeStatistics(Arcade())), 13) == [(60, 6), (60, 6)]
    assert reported(lambda: halved(Scripted()), 3) == [(3, 3)]


@pytest.mark.parametrize(("steps", "updates"), [(1, 14), (14, 1)])
def test_whole_games_are_reported_and_lives_are_not(steps, updates):
    assert reported(arcade, steps, updates) == [(60, 6), (60, 6)]


def test_any_recorder_will_do_once_it_has_given_a_score():
    assert reported(partial(arcade, "own"), 7, 2) == [(60, 6), (60, 6)]
    assert reported(partial(arcade, "own"), 2, 6) == [(2, 2), (2, 2), (60, 6), (60, 6)]


def test_stable_baselines_monitor_is_a_recorder():
    monitor = pytest.importorskip("stable_baselines3.common.monitor").Monitor
    assert reported(lambda: Lives(monitor(Arcade())), 2, 4) == [(60, 6)]
    assert reported(lambda: TimeLimit(halved(monitor(Arcade())), 4), 4) == [(40, 4)]


def test_what_only_resembles_a_monitor_is_no_recorder():
    assert running_score(type("Monitor", (gymnasium.Wrapper,), {"rewards": [1]})(Arcade())) is None
    assert running_score(type("Game", (Arcade,), {"rewards": [1], "get_episode_rewards": list})()) is None


def test_of_two_recorders_the_inner_one_counts():
    assert reported(lambda: RecordEpisodeStatistics(arcade(), stats_key="outer"), 6) == [(60, 6)]


def test_a_game_that_a_wrapper_above_the_recorder_ends_has_the_score_so_far():
    assert reported(lambda: TimeLimit(halved(RecordEpisodeStatistics(Arcade())), 4), 8) == [(40, 4), (40, 4)]


def test_a_recorder_may_use_another_key():
    assert reported(lambda: halved(RecordEpisodeStatistics(Scripted(), stats_key="mine")), 3) == [(6, 3)]


def test_a_time_limit_without_a_score_is_no_lost_life():
    class Scoring(Scripted):
        def step(self, action):
            *outcome, terminated, truncated, _ = super().step(action)
            return *outcome, terminated, truncated, {"episode": {"r": 99}} if terminated else {}

    assert reported(lambda: Scoring(([1, 1], TERMINATED), ([5], TRUNCATED)), 3) == [(99, 2), (5, 1)]


def test_collected_episodes_have_a_record_just_where_a_game_ended():
    episodes = small_trainer(arcade, num_envs=1, rollout_steps=7).collect()
    assert [each.infos[-1] for each in episodes] == [{}, {}, {"episode": {"r": 60, "l": 6}}, {}]
    assert [each.custom_data for each in episodes] == [{"game_goes_on": True}] * 2 + [{}] * 2


def test_a_record_without_a_length_gets_that_of_the_episode_that_was_given():
    trainer = small_trainer(Scripted, num_envs=1, rollout_steps=3)
    [episode] = trainer.collect()
    episode.infos[-1]["episode"] = {"r": 9}
    assert trainer.update([episode]).episodes[0][:2] == (9, 3)
    episode.infos[-1]["episode"] = {"r": None}
    with pytest.raises(ValueError, match=r"^episode env0-seed\d+, step 3, in info"):
        trainer.update([episode])


@pytest.mark.parametrize("record", [3, "r", {"l": 3}])
def test_anything_else_under_that_key_is_no_record(record):
    assert read_score({"episode": record}, 1, "here") is None


def test_a_record_may_hold_arrays_but_only_of_one_number():
    assert repr(tuple(read_score({"episode": {"r": np.ones(1), "l": np.array([4])}}, 1, ""))) == "(1.0, 4)"
    for record in [{"r": [1, 2]}, {"r": 1, "l": [1, 2]}]:
        with refuses("here, in info['episode']: the reward is [1, 2]; give one number"):
            read_score({"episode": record}, 1, "here")
    with pytest.raises(ValueError, match=r"^episode env0-seed\d+, step 2, in info"):
        reported(partial(Scripted, info={"episode": {"r": None}}), 3)


def test_a_recorder_that_has_counted_a_nan_is_named():
    recorder = RecordEpisodeStatistics(Scripted(([np.nan, 1], TERMINATED)))
    recorder.reset(), recorder.step(0)
    with refuses("RecordEpisodeStatistics: the reward is NaN or infinite", ArithmeticError):
        running_score(recorder)


def test_a_chunk_that_is_cut_has_no_ending():
    rollout = small_trainer(Scripted, num_envs=1).collector.collect(4, Stopwatch())
    assert [chunk.ending for chunk in rollout.chunks] == [Ending(True, None, False), None]
