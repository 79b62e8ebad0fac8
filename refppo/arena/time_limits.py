"""How long an episode is played when the user sets no limit: to the environment's own, if it has one."""

import math

from gymnasium import Wrapper
from gymnasium.wrappers import TimeLimit

from refppo.core.environments import Environment

# An environment may keep its limit to itself, as Atari does. Its 30 minutes of frames are the longest in use.
LONGEST_HIDDEN_LIMIT = 108_000
# Where there is no limit at all, a fixed policy can walk in circles for ever.
CUT_OFF = 10_000


class EndlessError(Exception):
    """An episode outlasted `longest_episode`. The caller starts again, and cuts each at CUT_OFF."""


def longest_episode(environment: Environment) -> float:
    """The steps after which an episode is taken to have no end."""
    while isinstance(environment, Wrapper):
        if isinstance(environment, TimeLimit):
            return math.inf
        environment = environment.env
    return LONGEST_HIDDEN_LIMIT
