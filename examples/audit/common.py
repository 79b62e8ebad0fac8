"""What the adapters share: the settings to try, and the linear networks that the oracle asks for."""

from dataclasses import replace
from typing import NamedTuple

import torch
from gymnasium.spaces import Discrete
from torch.distributions import Categorical, Independent, Normal

from refppo import oracle


class Run(NamedTuple):
    """The settings of one collector."""

    actions: str
    environments: int
    steps: int
    gamma: float
    gae_lambda: float

    @property
    def discounts(self):
        return {"gamma": self.gamma, "gae_lambda": self.gae_lambda}


# Every script has one-step episodes and steps with both flags. These add the edges of gamma and lambda,
# and rollouts that stop in mid-episode, at a time limit and at a termination.
RUNS = [
    Run("discrete", 3, 17, 0.9, 0.7),
    Run("continuous", 3, 17, 0.9, 0.7),
    Run("discrete", 7, 9, 1.0, 1.0),
    Run("discrete", 2, 19, 0.9, 0.0),
    Run("discrete", 2, 21, 0.0, 0.7),
    Run("discrete", 1, 35, 0.9, 0.7),
    Run("continuous", 1, 41, 0.9, 1.0),
]


def rollouts(check, runs=RUNS, **options):
    """One report on all runs. `check` yields a report for each rollout that it collects."""
    reports = [report for run in runs for report in check(oracle.Script(run.actions), run, **options)]
    total = sum(reports, oracle.Report())
    assert "advantages" in total.checked, "the critic was too flat to show anything"
    # At an edge setting two faults may give the same numbers. Then the other runs say which it is.
    certain = [finding for report in reports for finding in report.findings if not doubts(report, finding)]
    unsettled = [
        finding
        for report in reports
        for finding in report.findings
        if doubts(report, finding) and not any(each.name in doubts(report, finding) for each in certain)
    ]
    return replace(total, findings=certain + unsettled)


def doubts(report, finding):
    return " ".join(gap for gap in report.not_checked if gap.startswith("Whether") and finding.name in gap)


def updates(update, policies=("categorical", "gaussian"), accept=(), **options):
    """One report on all kinds of policy. `accept` lets the check go on past a fault, which stays a fault."""

    def check(policy, accept):
        return oracle.check_update(lambda case: update(case, **options), policy=policy, accept=accept)

    passes = [accept[:count] for count in range(len(accept) + 1)]
    return sum((check(policy, names) for policy in policies for names in passes), oracle.Report())


def name_weights(actor, critic, log_std=None):
    """The parameters of two linear layers, under the oracle's names."""
    weights = {"actor_weight": actor.weight, "actor_bias": actor.bias}
    weights |= {"critic_weight": critic.weight, "critic_bias": critic.bias}
    return weights if log_std is None else weights | {"log_std": log_std}


@torch.no_grad()
def load(weights, arrays):
    for name, array in arrays.items():
        weights[name].copy_(torch.from_numpy(array))


@torch.no_grad()
def sharpen(*networks):
    """Fresh networks are nearly flat, which hides a wrong bootstrap or a wrong ratio."""
    for network in networks:
        for weight in network.parameters():
            weight.uniform_(-0.5, 0.5)


class Actor(torch.nn.Linear):
    """The oracle's actor, for libraries that leave the networks to their users."""

    def __init__(self, outputs, discrete):
        super().__init__(4, outputs)
        self.log_std = None if discrete else torch.nn.Parameter(torch.zeros(outputs))

    def distribution(self, outputs):
        if self.log_std is None:
            return Categorical(logits=outputs)
        return Independent(Normal(outputs, self.log_std.exp()), 1)


def networks(space):
    """A linear actor and critic for this action space, and their weights by name."""
    discrete = isinstance(space, Discrete)
    actor, critic = Actor(int(space.n) if discrete else space.shape[0], discrete), torch.nn.Linear(4, 1)
    return actor, critic, name_weights(actor, critic, actor.log_std)
