"""PPO's objective, and the numbers that show how an update went. B is the number of steps."""

import torch
from torch import Tensor


def policy_loss(log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor, clip_range: float) -> Tensor:
    """The clipped surrogate, negated to be minimised (Schulman et al. 2017, eq. 7). [B] each -> scalar.

        -mean(min(ratio * A, clip(ratio, 1 - clip_range, 1 + clip_range) * A))

    The minimum is pessimistic: moving past the clip gains nothing, but a loss is counted in full.

    >>> doubled = torch.tensor([2.0, 2.0]).log()
    >>> policy_loss(doubled, torch.zeros(2), torch.tensor([1.0, -1.0]), 0.5)  # -(1.5 - 2) / 2
    tensor(0.2500)
    """
    ratios = (log_probs - old_log_probs).exp()
    clipped_ratios = ratios.clamp(1 - clip_range, 1 + clip_range)
    return -torch.minimum(ratios * advantages, clipped_ratios * advantages).mean()


def value_loss(
    values: Tensor, old_values: Tensor, returns: Tensor, clip_range: float | None, pessimistic: bool = True
) -> Tensor:
    """The mean squared error. With a clip, the worse of it and a clipped value's. Equal shapes -> scalar.

    A clip that is not pessimistic takes the clipped value's error alone, as Stable-Baselines3 does.

    >>> value, old_value, target = torch.tensor([[3.0], [0.0], [4.0]])
    >>> value_loss(value, old_value, target, None), value_loss(value, old_value, target, 1)  # 1², 3²
    (tensor(1.), tensor(9.))
    """
    errors = (values - returns).square()
    if clip_range is not None:
        clipped_values = values.clamp(old_values - clip_range, old_values + clip_range)
        clipped_errors = (clipped_values - returns).square()
        errors = torch.maximum(errors, clipped_errors) if pessimistic else clipped_errors
    return errors.mean()


def standardize(advantages: Tensor) -> Tensor:
    """(A - mean) / (sample standard deviation + 1e-8). A single step is left as it is. [B] -> [B].

    >>> standardize(torch.tensor([1.0, 3.0, 5.0]))
    tensor([-1.,  0.,  1.])
    """
    if len(advantages) == 1:
        return advantages
    return (advantages - advantages.mean()) / (advantages.std() + 1e-8)


def approximate_kl(log_probs: Tensor, old_log_probs: Tensor) -> float:
    """mean(ratio - 1 - log ratio): an estimate of KL(old || new) that is never negative.

    >>> round(approximate_kl(torch.ones(1), torch.zeros(1)), 3)  # e - 1 - 1
    0.718
    """
    log_ratios = log_probs - old_log_probs
    return (log_ratios.expm1() - log_ratios).mean().item()


def clip_fraction(log_probs: Tensor, old_log_probs: Tensor, clip_range: float) -> float:
    """The share of ratios that lie further than clip_range from 1.

    >>> clip_fraction(torch.tensor([1.0, 1.5]).log(), torch.zeros(2), 0.2)
    0.5
    """
    return ((log_probs - old_log_probs).expm1().abs() > clip_range).float().mean().item()


def explained_variance(values: Tensor, returns: Tensor) -> float | None:
    """1 - Var(returns - values) / Var(returns): 1 for a perfect critic, 0 for a constant one.

    None where the returns do not vary, since there is nothing to explain.

    >>> explained_variance(torch.tensor([0.0, 1.0]), torch.tensor([0.0, 2.0]))  # 1 - 0.5 / 2
    0.75
    """
    if returns.min() == returns.max():
        return None
    return 1 - ((returns - values).var() / returns.var()).item()
