"""A task and learners whose every number is known beforehand."""

from concurrent.futures import Future
from unittest.mock import patch

import gymnasium
from gymnasium import spaces

from refppo.runs.settings import Settings
from refppo.runs.studies.trial import Trial

TILL, STEADY = f"{__name__}:Till", f"{__name__}:steady"


class Till(gymnasium.Env):
    """Each step pays the action times `rate`, and an episode has two."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(10)

    def __init__(self, rate=1):
        self.rate, self.closed = rate, False

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return self.time, action * self.rate, self.time == 2, False, {}

    def close(self):
        self.closed = True


class Fixed:
    def __init__(self, action):
        self.action = action

    def act(self, observation, info):
        return self.action


def steady(make_environment, total_steps, seed, extra=0, failing_seed=None, step_size=0.5):
    """Always takes the action seed + extra."""
    if seed == failing_seed:
        raise RuntimeError("out of\nluck")
    environment = make_environment()
    for step in range(total_steps):
        if step % 2 == 0:
            environment.reset()
        environment.step(seed + extra)
    return Fixed(seed + extra)


def trial(seed=0, learner=STEADY, keywords=None, drawn=None, **settings):
    given = {"env": TILL, "total_steps": 4, "eval_episodes": 1, "seed": seed} | settings
    return Trial(Settings(**given), learner, keywords or {}, drawn or {})


def at_once(work):
    """Does a run in this process, where a study would give it a new one."""
    future = Future()
    try:
        with patch("refppo.runs.sources.addaudithook"):  # which could never be removed
            future.set_result(work())
    except Exception as error:
        future.set_exception(error)
    return future
