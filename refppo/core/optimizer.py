"""The parts of a gradient step. On small networks, torch's own spend most of their time on bookkeeping."""

from collections.abc import Sequence

import torch
from torch import Tensor

from refppo.errors import check_finite


def backward(loss: Tensor, parameters: Sequence[Tensor]) -> None:
    """Replace each gradient with that of this loss. Adam takes no sparse ones, as an embedding may give."""
    for parameter in parameters:
        parameter.grad = None
    loss.backward()
    for parameter in parameters:
        if parameter.grad is not None and parameter.grad.is_sparse:
            parameter.grad = parameter.grad.to_dense()


def clip_gradients(parameters: Sequence[Tensor], max_norm: float, what: str) -> None:
    """g <- g * min(1, max_norm / |g|), where |g| is the length of all the gradients as one vector."""
    if gradients := [each.grad for each in parameters if each.grad is not None]:
        norm = torch.linalg.vector_norm(torch.cat([gradient.ravel() for gradient in gradients])).item()
        check_finite(norm, what)
        torch._foreach_mul_(gradients, torch.scalar_tensor(max_norm / max(norm, max_norm)))


def step(optimizer: torch.optim.Optimizer) -> None:
    """`optimizer.step()`. Once an Adam has its moments, this calls torch's fused kernel directly."""
    [group] = optimizer.param_groups
    weights = [each for each in group["params"] if each.grad is not None]
    states = [optimizer.state[each] for each in weights]
    # The kernel takes memory to be dense. It would silently misread a slice of a larger tensor.
    is_dense = all(each.dtype == torch.float32 and each.is_contiguous() for each in weights)
    if not (type(optimizer) is torch.optim.Adam and all(states) and is_dense) or group["amsgrad"]:
        optimizer.step()
        return
    means, squares, counts = ([state[name] for state in states] for name in ("exp_avg", "exp_avg_sq", "step"))
    torch._foreach_add_(counts, [torch.ones(())] * len(counts))
    settings = {name: group[name] for name in ("lr", "eps", "weight_decay", "amsgrad", "maximize")}
    settings["beta1"], settings["beta2"] = group["betas"]
    torch._fused_adam_(weights, [each.grad for each in weights], means, squares, [], counts, **settings)
