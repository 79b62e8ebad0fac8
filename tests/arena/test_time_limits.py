import math

from gymnasium import Wrapper, make
from gymnasium.wrappers import TimeLimit

from refppo.arena.time_limits import longest_episode
from tests.environments import Drift


def test_an_environment_with_a_time_limit_at_any_depth_is_played_until_it_ends():
    for environment in make("CartPole-v1"), Wrapper(Wrapper(TimeLimit(Drift(), 10**9))):
        assert longest_episode(environment) == math.inf


def test_any_other_is_given_ataris_thirty_minutes_at_sixty_frames_a_second():
    assert longest_episode(Drift()) == longest_episode(Wrapper(Drift())) == 30 * 60 * 60
