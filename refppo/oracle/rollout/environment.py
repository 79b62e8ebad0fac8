"""A Gymnasium environment with scripted episodes, which writes what really happened in its script's log.

Every observation is drawn afresh, so a stored one tells the environment, episode and step that it is from.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Case
from refppo.oracle.rollout.log import CENTERS, CHOICES, HIGH, LOW, Entry, Recorder

TERMINATED, TRUNCATED, BOTH = (True, False), (False, True), (True, True)
# The episodes, in turn: each one's length and how it ends. Environment n starts with the nth.
PLOT = ((3, TRUNCATED), (2, TERMINATED), (4, BOTH), (1, TRUNCATED), (10, TRUNCATED), (1, TERMINATED))
# The first environment's episode goes on for a step more where it would end on a multiple of these. So a
# rollout of a round length cuts it in the middle, and needs a bootstrap.
ROUND = (16, 50)
REWARD_SIZES = (1, 3)  # with two whole parts, a buffer of integers is not taken for a clip at 1


class ScriptedEnvironment(gymnasium.Env[Array, Any]):
    now: Entry

    def __init__(self, script: Recorder) -> None:
        self.script, self.begun, self.finished, self.steps_taken = script, 0, 0, 0
        self.observation_space = Box(np.float32(CENTERS - 1), np.float32(CENTERS + 1))
        self.action_space = Box(LOW, HIGH) if script.actions == "continuous" else Discrete(CHOICES)

    def reset(self, *, seed: int | None = None, options: Case | None = None) -> tuple[Array, Case]:
        super().reset(seed=seed)
        if self not in self.script.environments:  # only now, since a copy never runs __init__
            self.script.environments.append(self)
        number, episode = self.script.environments.index(self), self.begun
        self.steps_left, self.ending = PLOT[(number + self.finished) % len(PLOT)]
        self.begun += 1
        return self._observe(number, episode, 0, self.np_random.random())

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Case]:
        if not self.begun:
            raise InputError("a scripted environment needs a reset before this step: check the adapter")
        now, generator = self.now, self.script.generator
        now.overrun = not self.steps_left
        if now.overrun:  # both flags, so that a loop that waits for either one does end
            observation, info = self._observe(now.environment, now.episode, now.step + 1, now.luck)
            return observation, now.reward, *BOTH, info
        try:
            now.acted, now.action = True, np.array(action).reshape(now.action.shape)
        except ValueError as error:
            raise InputError(f"the adapter sends {action!r} as an action of {self.action_space}") from error
        self.steps_taken += 1
        is_round = any(self.steps_taken % length == 0 for length in ROUND)
        if self.steps_left > 1 or now.environment or not is_round:
            self.steps_left -= 1
        if not self.steps_left:
            now.terminated, now.truncated = self.ending
            self.finished += 1
        # No scaling changes a sign or a 0. So what is stored at a time limit can only be a bootstrap.
        if not now.truncated:
            now.reward = generator.choice([-1, 1]) * generator.uniform(*REWARD_SIZES)
        observation, info = self._observe(now.environment, now.episode, now.step + 1, now.luck)
        return observation, float(now.reward), now.terminated, now.truncated, info

    def action_masks(self) -> Array:
        """Which actions are legal now. The name is the one that sb3-contrib looks for."""
        return self.now.legal.copy()

    def _observe(self, environment: int, episode: int, step: int, luck: float) -> tuple[Array, Case]:
        observation = self.script.generator.uniform(CENTERS - 1, CENTERS + 1).astype(np.float32)
        legal, info = np.ones(CHOICES, bool), {}
        if self.script.actions == "masked":
            legal = np.arange(CHOICES) != self.script.generator.integers(CHOICES + 1)  # at times, all are
            info = {"action_mask": legal.astype(np.int8)}
        no_action = np.zeros(self.action_space.shape or ())
        self.now = Entry(environment, episode, step, luck, tuple(observation.tolist()), legal, no_action)
        self.script.log.append(self.now)
        return observation, info
