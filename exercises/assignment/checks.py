"""Checks of a student's functions and training, and what all checks share. The oracle judges the numbers.

Each check first calls the student's code as plain.py would. So a crash shows with its own line, and the
student's prints appear once, and not for each of the oracle's cases.
"""

import inspect
import io
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
import torch
from torch import Tensor

from refppo import oracle, plain
from refppo.oracle import Finding, Report
from refppo.oracle.report import Counterexample

if TYPE_CHECKING:
    from exercises.assignment.stages import Stage

ORACLE_CHECKS = {
    "discounted_returns": "returns",
    "gae": "gae",
    "categorical_log_probs": "log_prob",
    "gaussian_log_probs": "log_prob",
    "clipped_loss": "policy_loss",
    "value_loss": "value_loss",
}
PATCH_SECONDS = 10
PASS_MARK, TRIALS = 400, 20  # the mean return on CartPole, of at most 500, and the episodes in that mean
TRAINING_SEEDS = range(3)  # correct code has unlucky seeds too


def fault(name: str, message: str, example: Counterexample | None = None) -> Report:
    return Report([Finding("fault", name, message, example or Counterexample("", {}, None))])


def quietly(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        return function(*arguments, **keywords)


def describe(value: Any) -> str:
    """
    >>> describe(torch.zeros(2, 3)), describe(None)
    ('a tensor of float32 with shape [2, 3]', 'None')
    """
    if isinstance(value, Tensor):
        return f"a tensor of {str(value.dtype).removeprefix('torch.')} with shape {list(value.shape)}"
    return "None" if value is None else f"an object of type {type(value).__name__}"


def sample_arguments(name: str) -> list[Any]:
    """Arguments of the types that plain.py passes, with axes of different sizes."""
    numbers = partial(torch.randn, generator=torch.Generator().manual_seed(0))
    samples: dict[str, list[Any]] = {
        "discounted_returns": [numbers(4, 3), numbers(4, 3) > 0.5, 0.9],
        "gae": [*numbers(3, 4, 3), *(numbers(2, 4, 3) > 0.5), 0.9, 0.8],
        "categorical_log_probs": [numbers(4, 3), torch.tensor([2, 0, 1, 1])],
        "gaussian_log_probs": [numbers(4, 3), numbers(3), numbers(4, 3)],
        "clipped_loss": [*numbers(3, 5), 0.2],
        "value_loss": [*numbers(2, 5)],
    }
    return samples[name]


def check_functions(module: Any, stage: "Stage", patch: bool) -> Report:
    return sum((check_function(module, name, patch) for name in stage.tasks), Report())


def check_function(module: Any, name: str, patch: bool) -> Report:
    function, reference, arguments = getattr(module, name), getattr(plain, name), sample_arguments(name)
    result, expected = function(*arguments), reference(*sample_arguments(name))
    if not (isinstance(result, Tensor) and result.shape == expected.shape):
        return fault("wrong-shape", f"{name} returned {describe(result)}, and not {describe(expected)}.")
    parameters = list(inspect.signature(reference).parameters)
    for parameter, after, before in zip(parameters, arguments, sample_arguments(name)):
        if not np.array_equal(after, before):
            return fault("argument-changed", f"{name} wrote into {parameter}, which its caller still needs.")
    # The oracle goes by parameters' names, which the student may change. It patches no code without a file.
    names = ", ".join(parameters)
    call = f"function({names})"
    if name == "gaussian_log_probs":  # the oracle has a log_std for each sample, and plain.py one for all
        call = "stack([function(mean, row, actions)[i] for i, row in enumerate(log_std)])"
    adapter = eval(f"lambda {names}: {call}", {"function": function, "stack": torch.stack})
    options = {"framework": "torch", "layout": "time-major", "patch": patch, "patch_timeout": PATCH_SECONDS}
    report: Report = quietly(oracle.check_function, ORACLE_CHECKS[name], adapter, **options)
    return report


def make_agent(module: Any, env: Any) -> Any:
    """An agent whose policy depends on the observation, where a new one is too near uniform to show much."""
    agent = module.Agent(env, (8,))
    agent.actor[-1].weight.data *= 100
    if agent.log_std is not None:
        agent.log_std.data += 0.5
    return agent


def check_training(module: Any, stage: "Stage", patch: bool) -> Report:
    scores = []
    for seed in TRAINING_SEEDS:
        agent = module.train("CartPole-v1", module.Config(seed=seed))
        scores.append(fmean(play(agent, trial) for trial in range(TRIALS)))
        if scores[-1] >= PASS_MARK:
            return Report(notes=[f"Your agent's mean return over {TRIALS} episodes is {scores[-1]:.0f}."])
    reached = ", ".join(f"{score:.0f}" for score in scores)
    message = f"Its mean returns on CartPole were {reached}, and {PASS_MARK} is needed."
    return fault("does-not-learn", f"{message} Have you changed Config, Agent or train?")


def play(agent: Any, seed: int) -> float:
    """The return of one episode of CartPole, with sampled actions."""
    env: plain.Env = gymnasium.make("CartPole-v1")
    observation, total, done = env.reset(seed=seed)[0], 0.0, False
    while not done:
        action = agent.sample(torch.tensor(observation)[None]).item()
        observation, reward, terminated, truncated, _ = env.step(action)
        total, done = total + float(reward), terminated or truncated
    return total
