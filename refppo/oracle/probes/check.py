"""Trains on each probe, asks the agent what it learnt, and names the fault that would teach it that."""

import math
import reprlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean
from typing import Any, TypeAlias

import gymnasium
import numpy as np

from refppo.oracle.catalogue import found
from refppo.oracle.errors import InputError
from refppo.oracle.options import check_seed, listed
from refppo.oracle.probes.environments import BOX_IDS, IDS, Choices
from refppo.oracle.probes.tables import CONTINUOUS, GAMMA, POOR, PROBES, REWARD, RICH, Probe
from refppo.oracle.report import Counterexample, Difference, Report
from refppo.oracle.wishes import Wishes

Function: TypeAlias = Callable[..., Any]

FEW, MORE = 20, 80  # how often the agent is asked for an action, and how often more if its answers vary
CHOICE_TOLERANCE = 0.35  # the mean of 100 coin tosses is this near to a given side once in 570 tries
CONTINUOUS_TOLERANCE = 0.75
VALUE_TOLERANCE = 0.1
WRONG_VALUE = "The agent acts well, but its critic is wrong, in units where rich is 1 and poor is 0."
CAUTION = "Too little training can look like a fault. A real one stays with more updates."


def check_trainer(
    train: Function,
    *,
    skip: Sequence[str] = (),
    discrete: bool = True,
    accept: Sequence[str] = (),
    expect: Sequence[str] | None = None,
    seed: int = 0,
) -> Report:
    """Check a whole trainer by what it learns on each probe.

    train: `train(env_id, gamma, seed)` trains a new agent, and returns `act` or `(act, value)`.
        `act(observation, info)` gives an action, and `value(observation)` the critic's output in any unit.
        The info has "episode_start", and on the masks probe "action_mask".
    skip: the probes to leave out, such as "continuous", "masks" or "memory".
    discrete: False for a trainer that has only Box actions.
    accept: the names of faults to count as conventions.
    expect: the names of conventions. The report is then ok only if the code follows exactly these.
    seed: passed on to `train`. A probe that fails is tried again with the next.
    """
    skip, wishes = listed(skip), Wishes.read(accept, expect)
    check_seed(seed)
    optional = [name for name in PROBES if name != REWARD.name]
    for name in skip:
        if name not in optional:
            raise InputError(f"cannot skip {name!r}: choose from {', '.join(optional)}")

    ids = IDS if discrete else BOX_IDS
    report, failed = Report(), list[str]()
    for name, probe in PROBES.items():
        causes = [other for other in failed if other in probe.needs]
        if name in skip or name not in ids:
            report += Report(not_checked=[f"The {name} probe: it was left out."])
        elif causes:
            report += Report(not_checked=[f"The {name} probe: it depends on the {causes[0]} probe."])
        else:
            result = _run_with_second_chance(probe, ids[name], train, seed)
            report += result
            if result.findings:
                failed.append(name)
    report = wishes.judge(report)
    return report if report.ok else report + Report(notes=[CAUTION])


def _run_with_second_chance(probe: Probe, env_id: str, train: Function, seed: int) -> Report:
    """A correct trainer is sometimes unlucky, but a fault shows with any seed."""
    first = _run(probe, env_id, train, seed)
    if first.findings and (second := _run(probe, env_id, train, seed + 1)).ok:
        note = f"The {probe.name} probe failed with seed {seed} but passed with {seed + 1}: train longer."
        return second + Report(notes=[note])
    return first


def _run(probe: Probe, env_id: str, train: Function, seed: int) -> Report:
    environment: Any = gymnasium.make(env_id).unwrapped
    with _blamed(
        "train(env_id, gamma, seed)", env_id, "fix it, or leave the probe out with skip or discrete"
    ):
        act, *critic = _functions(train(env_id, GAMMA, seed))
    with _blamed("act(observation, info)", env_id, "let it return one action for env.step"):
        actions = {start: _mean_action(act, environment, start) for start in probe.best}

    def example(state: str, output: str, yours: dict[str, float], expected: dict[str, Any]) -> Counterexample:
        difference = Difference(output, {}, yours[state], expected[state])
        return Counterexample(f'{env_id}, from "{state}"', {"gamma": GAMMA, "seed": seed}, difference)

    report = Report(checked=[probe.name])
    tolerance = CONTINUOUS_TOLERANCE if probe is CONTINUOUS else CHOICE_TOLERANCE
    if state := _first_wrong(actions, probe.best, tolerance):
        choices = {start: round(action) for start, action in actions.items()}
        # An undecided agent points to no fault.
        cause = (
            None if _first_wrong(actions, choices, tolerance) else probe.faults.get(tuple(choices.values()))
        )
        return report + found(cause, example(state, "mean action", actions, probe.best), probe.failure)
    if probe.values:
        if not critic:
            gap = f"Values on the {probe.name} probe: to check them too, return (act, value)."
            return report + Report(not_checked=[gap])
        with _blamed("value(observation)", env_id, "let it return the critic's output, or return only act"):
            outputs = {state: _number(critic[0](environment.enter(state)[0])) for state in probe.values}
        report += Report(checked=[f"{probe.name} values"])
        values = _in_units(outputs)
        if state := _first_wrong(values, probe.values, VALUE_TOLERANCE):
            report += found(None, example(state, "value", values, probe.values), WRONG_VALUE)
    return report


def _in_units(outputs: dict[str, float]) -> dict[str, float]:
    # A flat critic has no unit, and reads 0 everywhere. One that is upside down reads -1 where it is rich.
    unit = abs(outputs[RICH] - outputs[POOR]) or math.inf
    return {state: (output - outputs[POOR]) / unit for state, output in outputs.items()}


def _first_wrong(yours: dict[str, float], expected: dict[str, Any], tolerance: float) -> str | None:
    return next((state for state in yours if abs(yours[state] - expected[state]) > tolerance), None)


def _mean_action(act: Function, environment: Choices, start: str) -> float:
    answers = [_ask(act, environment, start) for _ in range(FEW)]
    if len(set(answers)) > 1:  # the agent samples its actions
        answers += [_ask(act, environment, start) for _ in range(MORE)]
    return fmean(answers)


def _ask(act: Function, environment: Choices, start: str) -> float:
    """What the agent does at its first choice. Until then every action leads the same way."""
    path = [start]
    for state in path:
        if len(moves := environment.probe.states[state]) == 1:
            path.append(moves[0].then)
        observation, info = environment.enter(state)
        action = environment.read(_number(act(observation, info | {"episode_start": state == start})))
    return action


def _functions(result: Any) -> tuple[Function, ...]:
    functions = result if isinstance(result, tuple) and len(result) == 2 else (result,)
    if not all(map(callable, functions)):
        raise TypeError(f"it returned {reprlib.repr(result)}, not a function act or a pair (act, value)")
    return functions


def _number(result: Any) -> float:
    try:
        # By its own item method, a tensor is read wherever it lives, and with or without a gradient.
        number = float((result if hasattr(result, "item") else np.asarray(result)).item())
    except Exception:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"it returned {reprlib.repr(result)}, not one finite number")
    return number


@contextmanager
def _blamed(call: str, env_id: str, remedy: str) -> Iterator[None]:
    """An error in the user's functions is no verdict on their trainer."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise InputError(
            f"your {call} failed on {env_id} ({type(error).__name__}: {error}); {remedy}"
        ) from error
