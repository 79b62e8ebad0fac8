"""One run of a study. It goes to a worker and comes back as plain values, so they need share no folder."""

import math
import re
from collections.abc import Callable
from contextlib import ExitStack, closing
from itertools import chain
from statistics import fmean
from time import monotonic
from traceback import format_exception
from typing import Any, NamedTuple

import gymnasium
from pydantic import BaseModel

from refppo.arena.agents import ask
from refppo.core.environments import Environment, make_environment, read_reward, step
from refppo.core.scores import Ending, read_ending
from refppo.core.seeding import seeded_globals
from refppo.errors import InputError
from refppo.names import find
from refppo.runs.agent import Agent
from refppo.runs.building import make_trainer
from refppo.runs.evaluation import evaluate
from refppo.runs.settings import Settings
from refppo.runs.sources import Reading, Sources, differing, digest, is_readable
from refppo.runs.trust import named_by


class Trial(NamedTuple):
    settings: Settings
    learner: str | None  # module:function, or None for refppo's PPO
    keywords: dict[str, Any]  # that function's own settings
    drawn: dict[str, float]  # the values of the settings that were varied at random

    def packages(self) -> set[str]:
        """Those that it names, apart from the libraries that every run uses."""
        names = [self.learner, *(code.module for _, code in named_by(self.settings))]
        return {re.split("[.:]", name)[0] for name in names if name} - {"gymnasium", "refppo", "torch"}

    def files(self) -> list[str]:
        """Those that an argument names. A simulator may read them in C, out of Python's sight."""
        given = (
            self.settings.env_kwargs.values(),
            self.settings.eval_env_kwargs.values(),
            self.keywords.values(),
        )
        return [value for value in chain(*given) if isinstance(value, str) and is_readable(value)]


class Result(BaseModel):
    steps: int
    seconds: float
    episodes: list[tuple[int, float]]  # of training: the step at which each ended, and its return
    test_returns: list[float]
    test_seed: int = 0  # of the first test episode
    cut_off: int  # how many test episodes were stopped before they had ended
    sources: Sources | None = None  # the user's files that it read
    versions: dict[str, str] | None = None  # of the libraries; format version 1 has none
    file: str | None = None  # the name of the one that holds it

    @property
    def score(self) -> float:
        return fmean(self.test_returns)


class TimedOutError(Exception):
    """A run used up its max_seconds."""


class Failure(BaseModel):
    status: str
    error: str
    traceback: list[str]
    missing: str | None  # a module that could not be found
    sources: Sources | None = None


def as_failure(error: BaseException) -> Failure:
    status, cause = "timed out" if isinstance(error, TimedOutError) else "failed", error.__cause__ or error
    missing = cause.name if isinstance(cause, ModuleNotFoundError) else None
    return Failure(
        status=status,
        error=f"{type(error).__name__}: {error}",
        traceback=format_exception(error),
        missing=missing,
    )


class Meter:
    """Counts for all the environments of a run. No learner reports on itself, so all are measured alike."""

    def __init__(self, max_seconds: float | None) -> None:
        self.max_seconds, self.started, self.steps = max_seconds or math.inf, monotonic(), 0
        self.ends: list[tuple[int, float, Ending]] = []  # of episodes: the step, and the sum of the rewards

    @property
    def episodes(self) -> list[tuple[int, float]]:
        has_scores = any(ending.score for *_, ending in self.ends)
        return [
            (steps, ending.score.total_reward if ending.score else total)
            for steps, total, ending in self.ends
            if not ending.is_lost_life(has_scores)
        ]

    def checked_seconds(self) -> float:
        if (seconds := monotonic() - self.started) > self.max_seconds:
            raise TimedOutError(f"max_seconds had passed after {self.steps} steps")
        return seconds

    def count_step(self) -> None:
        if not self.steps:
            self.started = monotonic()  # or the time would include a worker's imports
        self.checked_seconds()
        self.steps += 1


class Metered(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, environment: Environment, meter: Meter) -> None:
        super().__init__(environment)
        self.meter, self.total = meter, 0.0
        self.ending: Ending | None = None

    def reset(self, **keywords: Any) -> Any:
        start, self.total = self.env.reset(**keywords), 0.0
        if self.ending is not None:
            self.ending.settle(self.env)
        self.ending = None
        return start

    def step(self, action: Any) -> Any:
        self.meter.count_step()
        _, reward, terminated, truncated, info = outcome = step(self.env, action)
        self.total += read_reward(reward, f"step {self.meter.steps}")
        if terminated or truncated:
            self.ending = read_ending(
                self.env, terminated, info, self.meter.steps, f"step {self.meter.steps}"
            )
            self.meter.ends.append((self.meter.steps, self.total, self.ending))
        return outcome


class Guest(Agent):
    """Adapts another learner's agent to `evaluate`."""

    def __init__(self, agent: Any, config: Settings, spaces: Any) -> None:
        self.agent, self.config, self.policy, self.generator = agent, config, spaces, None

    def reset(self) -> None:
        if hasattr(self.agent, "reset"):
            self.agent.reset()

    def act(self, observation: Any, info: dict[str, Any] | None = None) -> Any:
        return ask(self.agent, observation, info or {})


def _train_ppo(settings: Settings, meter: Meter) -> Agent:
    with closing(make_trainer(settings)) as trainer:
        for player in trainer.collector.players:
            player.environment = Metered(player.environment, meter)
        for _ in range(math.ceil(settings.total_steps / (settings.num_envs * settings.rollout_steps))):
            trainer.step()
    return Agent(trainer.policy, settings)


def _train_guest(learner: str, keywords: dict[str, Any], settings: Settings, meter: Meter) -> Agent:
    with seeded_globals(settings.seed), ExitStack() as stack:

        def make() -> Environment:
            return stack.enter_context(Metered(make_environment(settings.env, **settings.env_kwargs), meter))

        return Guest(find(learner)(make, settings.total_steps, settings.seed, **keywords), settings, make())


def run_trial(trial: Trial) -> Result:
    meter = Meter(trial.settings.max_seconds)
    if trial.learner:
        agent = _train_guest(trial.learner, trial.keywords, trial.settings, meter)
    else:
        agent = _train_ppo(trial.settings, meter)
    # Episodes that all runs shared would hide their luck from the interval. The seed stays within 32 bits.
    test_seed = (trial.settings.seed or 0) * trial.settings.eval_episodes % 10**9
    seconds, test = meter.checked_seconds(), evaluate(agent, test_seed)
    return Result(
        steps=meter.steps,
        seconds=seconds,
        episodes=meter.episodes,
        test_returns=test.returns,
        test_seed=test_seed,
        cut_off=test.cut_off,
    )


def check_same(theirs: Sources, ours: Callable[[str], str | None]) -> None:
    for path in differing(theirs, ours):
        raise InputError(
            f"a worker lacks {path}, or has another than the study began with; "
            "give all workers the same files, edit none while it runs, and run it again"
        )


def attempt(trial: Trial, expected: Sources) -> Result | Failure:
    """In a new process. A worker whose files are not the `expected` ones is refused before it trains."""
    check_same(expected, digest)
    reading = Reading(trial.packages())
    for file in trial.files():
        reading.note(file)
    try:
        outcome: Result | Failure = run_trial(trial)
    except (Exception, SystemExit) as error:
        outcome = as_failure(error)
    outcome.sources = reading.sources()
    return outcome
