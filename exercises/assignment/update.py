"""The check of a student's make_batch and update."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from exercises.assignment.checks import describe, fault, make_agent, quietly
from refppo import oracle, plain
from refppo.oracle import Report

if TYPE_CHECKING:
    from exercises.assignment.stages import Stage

COLUMNS = "observations", "actions", "old_log_probs", "advantages", "returns"
# A wrong weight cannot be checked on paper. So for a bug with no name, say what the oracle was trying.
WHERE_TO_LOOK = {
    "value_loss": "The critic's step is wrong. Check the value loss, and that each sample is used once.",
    "policy_loss": "The critic's step is right, but the actor's is not. Check what clipped_loss is given.",
    "entropy": "The step is right only without an entropy bonus.",
    "gradient_clipping": "The step is right only while the gradient is short. Clip all weights' together.",
    "epochs": "One epoch is right, but several are not. Check what one step leaves for the next.",
}
MINIBATCHES = "A step on the whole batch is right. Check the minibatches, and what the optimizer is given."


def check_update(module: Any, stage: "Stage", patch: bool) -> Report:
    report = check_batch(module)
    for policy in ("categorical", "gaussian"):
        if report.ok:
            adapter = partial(run_case, module)
            found = quietly(oracle.check_update, adapter, policy=policy, accept=["normalise-one-sample"])
            advice = WHERE_TO_LOOK.get(found.checked[-1], MINIBATCHES)
            findings = [
                replace(each, message=advice) if each.kind == "unexplained" else each
                for each in found.findings
            ]
            report += replace(found, findings=findings)
    return report


def check_batch(module: Any) -> Report:
    """The student's make_batch on the reference's rollouts, whose episodes end in every way."""
    script = oracle.Script()
    envs = [script.make() for _ in range(3)]
    agent, config = make_agent(module, envs[0]), module.Config(gamma=0.9, gae_lambda=0.7, epochs=2)
    observations = [plain.from_env(env, env.reset(seed=n)[0]) for n, env in enumerate(envs)]
    report = Report()
    for _ in range(2):
        rollout = module.Rollout(*plain.collect(envs, observations, agent, 13))
        expected = plain.make_batch(rollout, agent, config)
        batch = module.make_batch(rollout, agent, config)
        if not (layout := check_layout(batch, expected)).ok:
            return layout
        if not (report := report + check_targets(dict(zip(COLUMNS, batch)), script, agent, config)).ok:
            return report
    weights = parameters_to_vector(agent.parameters())
    module.update(batch, agent, torch.optim.SGD(agent.parameters(), lr=0), config)
    if not parameters_to_vector(agent.parameters()).equal(weights):
        message = "The weights changed, although the given optimizer had a learning rate of 0."
        return fault("optimizer-ignored", f"{message}\nFix: use that optimizer, which keeps Adam's state.")
    return report


def check_layout(batch: Any, expected: list[Tensor]) -> Report:
    if not isinstance(batch, list | tuple) or len(batch) != len(expected):
        return fault("wrong-shape", f"make_batch must return a list of {len(expected)} tensors.")
    for name, column, right in zip(COLUMNS, batch, expected):
        if not (isinstance(column, Tensor) and column.shape == right.shape):
            return fault("wrong-shape", f"The {name} are {describe(column)}, and not {describe(right)}.")
        if column.requires_grad:
            message = f"The batch's {name} carry gradients, so the update would train through its targets."
            return fault("targets-have-gradients", f"{message}\nFix: call the critic under torch.no_grad().")
    return Report()


def check_targets(columns: dict[str, Any], script: oracle.Script, agent: Any, config: Any) -> Report:
    check = partial(
        oracle.check_rollout,
        script,
        lambda episode: agent.critic(episode)[:, 0],
        framework="torch",
        log_probs=agent.evaluate(columns["observations"], columns["actions"])[0],
        gamma=config.gamma,
        gae_lambda=config.gae_lambda,
    )
    try:
        report = check(**columns)
    except oracle.InputError:
        return fault("rows-out-of-line", "The rows of the batch's five tensors are not the same steps.")
    if report.verdict == "unexplained":
        advantages = columns.pop("advantages")
        if not (report := check(**columns)).ok:
            return report
        message = "The returns are right, but the advantages are not (A - mean) / std over the whole batch."
        moments = f"Their mean is {advantages.mean().item():z.3f}, and their std {advantages.std():.3f}."
        return fault("wrong-advantages", f"{message} {moments}")
    return report


def run_case(module: Any, case: Any) -> dict[str, Any]:
    """The adapter for check_update. Each sample is an episode of one step, whose reward is its return."""
    names = "epochs", "minibatch_size", "clip_range", "value_coef", "entropy_coef", "max_grad_norm"
    config = module.Config(**{name: getattr(case, name) for name in names})
    agent = module.Agent(case.environment, ())
    weights = {name.replace(".0.", "_"): weight for name, weight in agent.named_parameters()}

    def load(arrays: dict[str, Any]) -> None:
        for name, array in arrays.items():
            weights[name].data = torch.tensor(array)

    ended = np.ones(case.batch_size, bool)
    columns = case.observations, case.actions, case.old_log_probs, case.returns, ended, ~ended
    rollout = module.Rollout(*(torch.tensor(column)[None] for column in (*columns, case.observations)))
    load(case.old_weights)
    batch = module.make_batch(rollout, agent, config)
    load(case.weights)
    optimizer = getattr(torch.optim, case.optimizer)(weights.values(), case.learning_rate)
    module.update(batch, agent, optimizer, config)
    return {"weights": weights}
