import math

import numpy as np
import pytest
from gymnasium import Wrapper, make
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit

from refppo.arena.agents import FixedAgent
from refppo.arena.benchmark import benchmark
from refppo.arena.whole_games import WholeGames, longest_episode
from tests.arena.helpers import Counter
from tests.environments import Arcade, Careless, Drift, Lives, Scripted, arcade, global_states


def play(games, steps=99):
    """Each step's second feature, which is 1 at the start of a later life, and its reward."""
    games.reset(seed=0)
    seen = []
    for _ in range(steps):
        observation, reward, terminated, truncated, _ = games.step(0)
        seen.append((observation[1], reward, games.lost_life))
        if terminated or truncated:
            break
    return seen


def test_a_game_goes_on_through_its_lives_and_has_the_recorded_score():
    games = WholeGames(arcade())
    life = [(0, 1, False), (1, 1, True)]
    assert play(games) == play(games) == life * 2 + [(0, 1, False)] * 2
    assert (games.score(), games.mistook_lives()) == ((60, 6), False)


def test_a_game_that_is_cut_off_has_the_score_so_far_and_the_next_starts_anew():
    games = WholeGames(arcade())
    for steps in (3, 1):
        play(games, steps)
        assert games.score() == (10 * steps, steps)


def test_a_game_outlives_a_time_limit_on_each_life_but_only_for_the_longest_episode():
    games = WholeGames(arcade(limit=1))
    assert (len(play(games)), games.score()) == (6, (60, 6))
    games.reset()
    games.steps = 108_000 - 2
    assert [games.step(0)[3] for _ in range(2)] == [False, True]
    assert games.score() == (20, 2)


def test_each_game_is_reset_once_with_its_seed_unless_one_was_abandoned():
    games = WholeGames(RecordEpisodeStatistics(Scripted()))
    play(games), play(games, 1), games.reset(seed=5)
    assert games.unwrapped.seeds == [0, 0, 5, 5]


def test_a_game_that_a_wrapper_ends_keeps_its_last_observation_and_its_score_so_far():
    class Ends(Lives):
        shared = np.zeros(2)

        def reset(self, **keywords):
            self.shared[:] = 0
            return self.env.reset(**keywords)

        def step(self, action):
            self.shared[:] = 7
            return self.shared, *super().step(action)[1:]

    games = WholeGames(Ends(RecordEpisodeStatistics(Arcade())))
    assert (play(games), games.score()) == ([(7, 1, False)] * 2, (20, 2))


def test_with_another_recorder_lives_are_mistaken_for_games_until_the_first_score():
    games = WholeGames(arcade("own"))
    found = [(len(play(games)), games.score(), games.mistook_lives()) for _ in range(4)]
    assert found == [(2, None, False), (2, None, False), (2, (60, 6), True), (6, (60, 6), True)]


def test_a_record_without_a_length_gets_the_steps_and_a_bad_one_is_refused_with_its_step():
    games = WholeGames(Scripted(info={"episode": {"r": 5}}))
    play(games), play(games)
    assert games.score() == (5, 3)
    with pytest.raises(ValueError, match=r"^step 3, in info"):
        play(WholeGames(Scripted(info={"episode": {"r": None}})))


@pytest.mark.parametrize("recorder", ["gymnasium", "own"])
def test_a_benchmark_scores_whole_games(recorder):
    [[score]] = benchmark([arcade], [FixedAgent(0)], episodes=3, env_kwargs={"recorder": recorder})
    assert (score.mean_return, score.cut_off) == (60, 0)


def test_a_benchmark_repeats_though_its_task_draws_from_the_globals():
    def score(seed):
        before = global_states()
        [[result]] = benchmark([Careless], [FixedAgent(0)], episodes=2, seed=seed)
        assert global_states() == before
        np.random.rand()
        return result

    assert score(0) == score(0) != score(1)


def test_an_environment_with_a_time_limit_at_any_depth_is_played_until_it_ends():
    for environment in make("CartPole-v1"), Wrapper(Wrapper(TimeLimit(Drift(), 10**9))):
        assert longest_episode(environment) == math.inf


def test_any_other_is_given_ataris_thirty_minutes_at_sixty_frames_a_second():
    assert longest_episode(Drift()) == longest_episode(Wrapper(Drift())) == 30 * 60 * 60


def test_in_a_benchmark_an_agent_is_reset_for_each_life_as_in_training():
    actions = []

    class Logged(Counter):
        def act(self, observation):
            actions.append(super().act(observation))
            return 0

    benchmark([arcade], [Logged()], episodes=1)
    assert actions == [0, 1] * 3
