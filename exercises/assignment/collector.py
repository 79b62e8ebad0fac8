"""The check of a student's collector.

The oracle names the bugs that it knows. But it allows any layout, and resets at any time, while plain.py
needs one layout and unbroken episodes. So each row is also compared with a record of the environment's calls.
"""

from itertools import product
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
import torch
from torch import Tensor

from exercises.assignment.checks import describe, fault, make_agent
from refppo import oracle, plain
from refppo.oracle import Report
from refppo.oracle.report import Counterexample, Difference

if TYPE_CHECKING:
    from exercises.assignment.stages import Stage

STEPS, ENVIRONMENTS = 29, 3
TABLE = (2, 2)  # the oracle's observations have four numbers
STANDARD_ERRORS = 5  # by which a correct collector's mean log-probability never misses its expectation


class Recorded(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Keeps each step under the names of Rollout's fields, with the action as it arrived.

    It shows observations as tables, so that a collector which forgets from_env does not pass.
    """

    def __init__(self, env: plain.Env) -> None:
        super().__init__(env)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, TABLE)
        self.steps: list[dict[str, Any]] = []
        self.is_running, self.was_interrupted = False, False

    def reset(self, **options: Any) -> Any:
        self.was_interrupted |= self.is_running
        self.current, info = self.env.reset(**options)
        self.is_running = True
        return self.current.reshape(TABLE).copy(), info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        step = {"observations": self.current, "actions": np.array(action), "rewards": reward}
        step |= {"terminated": terminated, "truncated": truncated, "next_observations": observation}
        self.steps.append(step)
        self.current, self.is_running = observation, not (terminated or truncated)
        return observation.reshape(TABLE).copy(), reward, terminated, truncated, info


def check_collector(module: Any, stage: "Stage", patch: bool) -> Report:
    for actions in ("discrete", "continuous"):
        script = oracle.Script(actions)
        envs = [Recorded(script.make()) for _ in range(ENVIRONMENTS)]
        agent = make_agent(module, envs[0])
        observations = [plain.from_env(env, env.reset(seed=n)[0]) for n, env in enumerate(envs)]
        for _ in range(2):  # only the second rollout can show what is lost between two
            for env in envs:
                env.steps.clear()
            rollout = module.collect(envs, observations, agent, STEPS)
            for check in (check_layout, ask_oracle, compare_with_record, check_sampling):
                if not (report := check(rollout, script, envs, agent)).ok:
                    return report
    return Report()


def check_layout(rollout: Any, script: oracle.Script, envs: list[Recorded], agent: Any) -> Report:
    if getattr(rollout, "_fields", None) != plain.Rollout._fields:
        return fault("wrong-shape", f"collect returned {describe(rollout)}, and not a Rollout.")
    spare = oracle.Script(script.actions)
    others = [spare.make() for _ in envs]
    expected = plain.collect(list(others), [env.reset()[0] for env in others], agent, STEPS)
    for name, column, right in zip(rollout._fields, rollout, expected):
        if describe(column) != describe(right):
            message = f"With T = {STEPS} and N = {len(envs)}, {name} must be {describe(right)}."
            return fault("wrong-shape", f"{message} It is {describe(column)}.")
        if column.requires_grad:
            message = f"The rollout's {name} carry gradients, so the update would train through them."
            return fault("rollout-has-gradients", f"{message}\nFix: act under torch.no_grad().")
    return Report()


def log_probs_now(rollout: plain.Rollout, agent: Any) -> tuple[Tensor, Tensor]:
    """The log-probabilities of the stored actions, [T, N], and the mean entropy."""
    with torch.no_grad():
        log_probs, entropy = agent.evaluate(rollout.observations.flatten(0, 1), rollout.actions.flatten(0, 1))
    return log_probs.view_as(rollout.rewards), entropy


def ask_oracle(rollout: plain.Rollout, script: oracle.Script, envs: list[Recorded], agent: Any) -> Report:
    """Only what the oracle can name. The record describes all else better."""
    stored: dict[str, Any] = rollout._asdict() | {"old_log_probs": rollout.log_probs}
    stored["log_probs"] = log_probs_now(rollout, agent)[0]
    try:
        report = oracle.check_rollout(script, **stored)
    except oracle.InputError:  # the rows do not match the steps
        return Report()
    return Report([finding for finding in report.findings if finding.kind == "fault"])


def compare_with_record(
    rollout: plain.Rollout, script: oracle.Script, envs: list[Recorded], agent: Any
) -> Report:
    if any(env.was_interrupted for env in envs):
        return fault("episode-interrupted", "An environment was reset before its episode had ended.")
    if (counts := [len(env.steps) for env in envs]) != [STEPS] * len(envs):
        return fault("wrong-step-count", f"Each environment must take {STEPS} steps. They took {counts}.")
    log_probs = log_probs_now(rollout, agent)[0]
    for t, (n, env) in product(range(STEPS), enumerate(envs)):
        row = {name: column[t, n].numpy() for name, column in rollout._asdict().items()}
        step = env.steps[t] | {"log_probs": log_probs[t, n]}
        if step["terminated"]:  # then these two change no advantage
            del step["truncated"], step["next_observations"]
        sent = step.pop("actions")
        place, message = {"step": t, "environment": n}, "What the rollout holds is not what happened."
        pairs = [(name, row[name], right, message) for name, right in step.items()]
        message = "The environment did not get to_env of the action that the rollout holds."
        pairs.append(("action sent", sent, plain.to_env(env.action_space, row["actions"]), message))
        for name, ours, right, message in pairs:
            for yours, expected in zip(np.ravel(ours).tolist(), np.ravel(right).tolist()):
                if not np.isclose(yours, expected, atol=1e-4):
                    difference = Difference(name, {}, yours, expected)
                    return fault("wrong-row", message, Counterexample("First wrong row", place, difference))
    return Report()


def check_sampling(rollout: plain.Rollout, script: oracle.Script, envs: list[Recorded], agent: Any) -> Report:
    """The mean of -log π over samples from π is the entropy. Over the most probable actions it is less."""
    log_probs, entropy = log_probs_now(rollout, agent)
    if abs(log_probs.mean() + entropy) > STANDARD_ERRORS * log_probs.std() / log_probs.numel() ** 0.5:
        return fault("actions-not-sampled", "The rollout's actions are not samples from the policy.")
    return Report()
