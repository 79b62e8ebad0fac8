"""Parts of a record, worked out on paper for scripts that never ran."""

import numpy as np

from refppo.oracle.scripts.record import Moment, PolicyLoss, Sweep, Update, ValueLoss

RATIOS = (0.1, 0.75, 0.9, 1.1, 1.25, 2, 5, 8)


def episode(length, environment=0, number=0, rollout=0):
    """Its steps. The last leads to an observation from which no step is taken."""
    steps = [Moment(environment, number, step, shown=True, rollout=rollout) for step in range(length)]
    for step, following in zip(steps, [*steps[1:], Moment(environment, number, length)]):
        step.following = following
    return steps


def policy_loss(rows, advantages=0.5, log_ratios=0, outputs=0, **fields):
    """A probed loss. One number stands for that of every row."""
    size = len(rows)
    unremarkable = {"gradients": np.zeros((size, 2)), "scores": np.zeros(size), "curvatures": np.zeros(size)}
    return PolicyLoss(
        [*rows],
        np.zeros((size, 2)) + outputs,
        np.zeros(size) + log_ratios,
        advantages=None if advantages is None else np.zeros(size) + advantages,
        **unremarkable | fields,
    )


def value_loss(rows, returns=0.5, **fields):
    return ValueLoss([*rows], np.zeros(len(rows)) + returns, **fields)


def training_on(steps, *minibatches):
    """An update whose critic learns from all these steps, and whose policy has these minibatches."""
    return Update([policy_loss(rows, None) for rows in minibatches], [value_loss(steps)])


def clipped(low=0.8, high=1.2, dual=np.inf):
    """Whether min(r A, clip(r, low, high) A) has a gradient in r."""
    return lambda ratio, advantage: ratio < high if advantage > 0 else low < ratio < dual


def ratio_sweep(share, advantages=(0.5, -0.25)):
    """Of a loss that has this share of the gradient of -r A in log r."""
    points = [(ratio, -each * ratio * share(ratio, each), each, 1) for ratio in RATIOS for each in advantages]
    return Sweep(*np.transpose(points))


def value_sweep(slope):
    """`slope` takes a value, its old value and its return."""
    points = [
        (old + shift, slope(old + shift, old, target), target, old)
        for old, target in ((1, 4), (-2, -2.75))
        for shift in (0.125, -0.125, 1.5, -1.5, 7, -7, 20)
    ]
    return Sweep(*np.transpose(points))


def about(moment, **shown):
    """What a finding shows of a step."""
    where = {"environment": moment.environment, "episode": moment.episode, "step": moment.step}
    return where | {"terminated": moment.terminated, "truncated": moment.truncated} | shown


def names(report):
    return [each.name for each in report.findings]


def told(report):
    """Each finding's name, line and numbers."""
    return [(each.name, each.place, each.counterexample.inputs) for each in report.findings]
