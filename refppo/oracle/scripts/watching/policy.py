"""Measures the policy's part of a loss."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from refppo.oracle.scripts.record import Jolted, PolicyLoss, Sweep
from refppo.oracle.scripts.watching.losses import Head, Loss, Ratio, bisect, by_row, gradients, noise, numbers
from refppo.oracle.scripts.watching.tape import Node, history

FAR_RATIOS = (0.01, 2.5)  # a clip is looked for between 1 and these
SWEPT_RATIOS = np.geomspace(0.03, 15, 24)
MOST_SWEPT = 16  # samples of each sign
CLIPS = ("clamp", "clip", "min", "max", "minimum", "maximum", "where")
SUMS = ("add", "sub", "rsub")
ALIGNED = 0.999  # a cosine


def _ratio_gradients(loss: Loss, ratio: Ratio, value: float) -> Tensor:
    """The loss's gradient in the log of each ratio, if all had this value."""
    filled = ratio.filled(value)
    [grads] = gradients(loss.at({ratio.node: filled}, past_detach=True)[0], [filled])
    return grads if ratio.is_log else grads * value


def _perturbed(head: Head) -> Tensor:
    return head.value + noise(head.value)


def measure_samples(loss: Loss, ratio: Ratio, head: Head, policy: PolicyLoss) -> None:
    """Each sample's ratio and advantage, and two derivatives of its log-probability."""
    policy.log_ratios = loss.to_rows(ratio.node, head, ratio.logs(ratio.node.value))
    policy.advantages = -loss.to_rows(ratio.node, head, _ratio_gradients(loss, ratio, 1))
    heads = [each for each in loss.actors if len(each.value) == len(head.value)]
    logs = ratio.logs(loss.values[ratio.node])
    policy.gradients = np.hstack([numbers(each.gradient(logs, loss.values)) for each in heads])
    if loss.actors[head].any(dim=1).sum() > logs.numel():  # a row scores one action, so it is no sample
        return
    distances = torch.zeros(len(head.value), 1, requires_grad=True)
    changes: dict[Node, Tensor] = {}
    for each in heads:
        changes |= each.changes(each.value + distances * noise(each.value[0]))
    [scores] = gradients(ratio.logs(loss.at(changes)[1][ratio.node]), [distances], again=True)
    policy.scores, policy.curvatures = (
        numbers(each).ravel() for each in (scores, *gradients(scores, [distances]))
    )
    # A weight that all samples share has no gradient for each, so that takes a second derivative.
    if free := free_weights(logs):
        weights = torch.ones_like(logs, requires_grad=True)
        [scores] = gradients(_flat(gradients(logs, free, weights, again=True)), [weights])
        policy.std_scores = loss.to_rows(ratio.node, head, scores)


def measure_clip(loss: Loss, ratio: Ratio, policy: PolicyLoss) -> None:
    """Where the gradient stops, and what it is at ratios far from 1."""
    advantages = -numbers(_ratio_gradients(loss, ratio, 1)).ravel()

    def flows(value: float) -> Any:
        return _ratio_gradients(loss, ratio, value).count_nonzero() == np.count_nonzero(advantages)

    policy.bounds = tuple(np.nan if flows(far) else bisect(flows, 1, far) for far in FAR_RATIOS)
    chosen = np.concatenate([np.flatnonzero(side)[:MOST_SWEPT] for side in (advantages > 0, advantages < 0)])
    grads = np.array([numbers(_ratio_gradients(loss, ratio, each)).ravel()[chosen] for each in SWEPT_RATIOS])
    columns = np.broadcast_arrays(SWEPT_RATIOS[:, None], grads, advantages[chosen], 1)
    policy.sweep = Sweep(*map(np.ravel, columns))
    policy.clip_place = loss.last_place(lambda node: node.name in CLIPS and ratio.node in history(node))


def measure_logits(loss: Loss, ratio: Ratio, head: Head, policy: PolicyLoss) -> None:
    """The log-ratios if the outputs were far from where they are."""
    jolted, columns = _perturbed(head), loss.actors[head].any(dim=0)
    log_ratios = loss.to_rows(ratio.node, head, ratio.logs(loss.at(head.changes(jolted))[1][ratio.node]))
    old_logits, logits = (numbers(each[:, columns]) for each in (head.value, jolted))
    policy.jolted = Jolted(old_logits, logits, loss.actors[head][:, columns].numpy(), log_ratios)


def free_weights(output: Tensor) -> list[Tensor]:
    """The parameters that a replayed output depends on. A replay starts after the layers, so usually these
    are a log_std or nothing."""
    found, waiting = {output.grad_fn}, [output.grad_fn]
    for function in filter(None, waiting):
        new = {each for each, _ in function.next_functions} - found
        found |= new
        waiting += new
    leaves = (getattr(function, "variable", None) for function in waiting)
    return [leaf for leaf in leaves if isinstance(leaf, torch.nn.Parameter)]


def _flat(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([each.flatten() for each in tensors])


def _entropy_gradient(loss: Loss, free: list[Tensor], distributions: Iterable[Any]) -> Tensor:
    """That of the mean entropy in the policy's outputs and free weights, end to end."""
    inputs = [*(call.value for head in loss.actors for call in head.calls), *free]
    head, legal = next(iter(loss.actors.items()))
    total = torch.zeros(sum(each.numel() for each in inputs))
    for distribution in distributions:
        with suppress(RuntimeError):  # it has no formula, or is from an earlier pass
            own = _flat(gradients(distribution.entropy(), inputs, 1 / len(legal)))
            total = torch.where(total == 0, own, total)  # two may describe one action, or parts of it
    if total.any():
        return total
    # The script has its own formulas, which are all but sure to be a softmax's or a Gaussian's.
    logits = torch.cat([by_row(call.value) for call in head.calls]).masked_fill(
        ~legal, torch.finfo(head.value.dtype).min
    )
    softmax = -(logits.softmax(dim=1) * logits.log_softmax(dim=1)).sum() / len(legal)
    return _flat(gradients(_flat(free) if free else softmax, inputs))


def measure_entropy(loss: Loss, ratio: Ratio, distributions: Iterable[Any], policy: PolicyLoss) -> None:
    """The coefficient of the entropy in what is left of the loss when the ratio is held."""
    rest, values = loss.at({ratio.node: ratio.node.value.detach()})
    free = free_weights(loss.values[ratio.node])
    in_outputs = [head.gradient(rest, values) * used.any(dim=0) for head, used in loss.actors.items()]
    yours = _flat(in_outputs + gradients(rest, free))
    logs = ratio.logs(loss.values[ratio.node])
    sampled = _flat(
        [head.gradient(logs, loss.values) for head in loss.actors] + gradients(logs, free)
    ) / -len(policy.rows)
    if not yours.any():
        policy.entropy_coef = 0
    for right in (sampled, _entropy_gradient(loss, free, distributions).type_as(yours)):
        # Samples that a mask leaves out of the bonus are left out of its mean too.
        right = right * (yours != 0) * right.count_nonzero() / yours.count_nonzero()
        if (yours @ right).abs() > ALIGNED * yours.norm() * right.norm():
            policy.entropy_coef = -float(yours @ right / (right @ right))
    policy.entropy_place = loss.last_place(lambda node: node.name in SUMS)


def has_float_term(loss: Loss, floats: Iterable[float]) -> bool:
    """Whether the loss adds a round multiple of a number that item() has taken out of its graph."""
    added = [
        each for node in loss.nodes if node.name in SUMS for each in node.args if isinstance(each, float)
    ]
    factors = [term / number for term in added for number in floats if term and number]
    return any(math.isclose(factor, float(f"{factor:.2g}")) for factor in factors)


def has_dead_term(loss: Loss, ratio: Ratio) -> bool:
    """Whether what is left of the loss when the ratio is held depends on the policy's outputs."""
    held = {ratio.node: ratio.node.value}
    changes: dict[Node, Tensor] = {}
    for head, used in loss.actors.items():
        changes |= head.changes(torch.where(used.any(dim=0), _perturbed(head), head.value))
    return not torch.equal(*(loss.at(each, past_detach=True)[0] for each in (held, held | changes)))


def leaks_into(loss: Loss, ratio: Ratio, others: list[tuple[Head, int]]) -> list[Head]:
    """Those of the other outputs whose gradient depends on the ratio, as it does through a live advantage."""
    first, second = (loss.at({ratio.node: ratio.filled(each)}) for each in (1, FAR_RATIOS[1]))
    return [
        head for head, column in others if (head.gradient(*first) != head.gradient(*second))[:, column].any()
    ]
