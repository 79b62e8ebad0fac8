"""Plays scripted episodes in the spaces of a real environment.

Each observation is drawn at random, so a row of a minibatch tells which step it is from. The first rollout
ends in mid-episode, and the second on a termination.
"""

from typing import Any

import numpy as np

from refppo.oracle.scripts.record import Moment
from refppo.oracle.scripts.watching.log import Log
from refppo.oracle.scripts.watching.places import BENEATH, INSTALLED, place

TIME_LIMIT = 13
# The step on which each episode terminates, in turn. Past the time limit, it is truncated first.
PLOT = (7, 16, 10, 16, TIME_LIMIT, 6)
# Rollouts have round lengths. No episode ends on a multiple of these, so that the first needs a bootstrap.
ROUND = (4, 5)
SHORTEST = 4
# Few steps have a reward. No scaler changes a 0, so the others can be checked whatever is done to rewards.
REWARD_PERIOD = 4
REWARD_SIZES = (0.5, 2)
SIGNS = (1, 1, -1)  # a mean of 0 would hide that it is taken away
MOST_IDLE = 100  # steps that no network chose, as in a frame skip or a warm-up
FEATURE_SIZE = 2


class Player:
    """`spaces` is the module of the environment's spaces, and `info` is what the real one reports."""

    def __init__(self, log: Log, number: int, env: Any, spaces: Any, info: dict[str, Any]) -> None:
        self.log, self.number, self.spaces, self.info = log, number, spaces, info
        self.observations, self.actions = tamed(env.observation_space, spaces), env.action_space
        self.observations.seed(number)
        self.generator = np.random.default_rng(number)
        self.now = Moment(number, -1, 0)
        self.turn, self.steps, self.given_after = number, 0, log.batch.number
        self.first_rollout = 0  # its length, once it is over
        self.ending = (False, False)

    def reset(self, seed: Any) -> tuple[Any, dict[str, Any]]:
        if self.log.batch.number > self.given_after:
            self.log.leave(self.now)
        if any(self.ending):
            self.turn += 1
        self.length, self.ending = PLOT[self.turn % len(PLOT)], (False, False)
        end = self.steps + min(self.length, TIME_LIMIT)
        if _is_round(end):  # another episode comes first
            self.length = next(
                each
                for each in range(SHORTEST, TIME_LIMIT)
                if not (_is_round(self.steps + each) or _is_round(end + each))
            )
            self.turn -= 1
        self._observe(Moment(self.number, self.now.episode + 1, 0, seed))
        return self.observation, self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        now = self.now
        if self.log.batch.number == self.given_after:
            self.idle += 1
            terminated, truncated = self.ending
            return self.observation, 0.0, terminated, truncated or self.idle > MOST_IDLE, self._info()
        self.log.leave(now)
        self.log.steps += 1
        now.rollout = len(self.log.record.updates)
        now.action, now.place = np.array(action), place(BENEATH + INSTALLED)
        if isinstance(self.actions, self.spaces.Box):
            bounds = [*self.actions.low.flat, *self.actions.high.flat, -1, 1]
            now.on_bound = bool(np.isin(now.action, bounds).any())
        if now.rollout and not self.first_rollout:
            self.first_rollout = self.steps
        self.steps += 1
        # The second rollout is probably as long as the first. It ends on a termination: no bootstrap.
        is_last = self.steps == 2 * self.first_rollout and self.number % 2 == 0
        now.terminated = now.step + 1 >= self.length or is_last
        now.truncated = now.step + 1 >= TIME_LIMIT or self.ending[0]
        has_reward = now.episode % 2 if now.terminated else self.steps % REWARD_PERIOD == 1
        if has_reward and not now.truncated and not _is_round(self.steps):
            now.reward = float(self.generator.choice(SIGNS) * self.generator.uniform(*REWARD_SIZES))
        self.ending = now.terminated, now.truncated
        now.following = Moment(self.number, now.episode, now.step + 1)
        self._observe(now.following)
        return self.observation, float(now.reward), *self.ending, self._info()

    def _observe(self, moment: Moment) -> None:
        self.now, self.given_after = moment, self.log.batch.number
        self.idle: int = 0
        if isinstance(self.actions, self.spaces.Discrete):
            # With one legal action the policy has no gradient, so two are left.
            choices = self.actions.n
            moment.legal = (np.arange(choices) != self.generator.integers(choices + 1)) | (choices <= 2)
        self.observation = self._masked(self.observations.sample())
        self.log.give(moment, self.spaces.flatten(self.observations, self.observation))

    def _info(self) -> Any:
        return self._masked(self.info)

    def _masked(self, parts: Any) -> Any:
        """A dictionary with the present action mask wherever the real one has a mask."""
        if not isinstance(parts, dict):
            return parts
        masks = [
            name
            for name in parts
            if "mask" in str(name) and np.shape(parts[name]) == np.shape(self.now.legal) != ()
        ]
        return parts | {name: self.now.legal.astype(np.asarray(parts[name]).dtype) for name in masks}


def _is_round(steps: int) -> bool:
    return any(steps % length == 0 for length in ROUND)


def tamed(space: Any, spaces: Any) -> Any:
    """A new space whose floating-point features are small enough not to saturate a network."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(name, tamed(part, spaces)) for name, part in space.spaces.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([tamed(part, spaces) for part in space.spaces])
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        middle = np.zeros_like(space.low).clip(space.low, space.high)
        low, high = (
            bound.clip(middle - FEATURE_SIZE, middle + FEATURE_SIZE) for bound in (space.low, space.high)
        )
        return spaces.Box(low, high, space.shape, space.dtype)
    return space
