"""A user's encoder. It acts and learns in evaluation mode, so that both see the same policy.

So whatever a layer updates only in training mode, such as spectral normalisation's vectors, stays fixed.
A new BatchNorm is refused: it would normalise nothing, and statistics that changed between updates would move
the policy so far that learning collapses. Pretrained statistics are accepted, and stay as they are.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, TypeAlias

import torch
from gymnasium import Space
from torch import nn

from refppo.errors import InputError

Encoder: TypeAlias = nn.Module | Callable[[Any], nn.Module]


def build_encoder(encoder: Encoder, space: Space[Any], shape: tuple[int, ...]) -> tuple[nn.Module, int]:
    """The policy's own instance of the encoder, and how many features it gives."""
    batch = torch.zeros(2, *shape)
    try:
        module = deepcopy(encoder) if isinstance(encoder, nn.Module) else encoder(space)
        with torch.no_grad():  # or a hook such as spectral_norm would keep a graph, which torch cannot copy
            return module, module.eval()(batch).numel() // len(batch)
    except Exception as error:
        raise InputError(
            f"the encoder failed on a batch of shape {list(batch.shape)} with {error!r}; "
            "give a torch module, or a function that makes one from the observation space"
        ) from error


@torch.no_grad()
def check_encoder(encoder: nn.Module, shape: tuple[int, ...]) -> None:
    """Acting and learning see an observation in different batches, and its features must not change."""
    if layer := next(filter(_lacks_statistics, encoder.modules()), None):
        raise InputError(
            f"the encoder's {type(layer).__name__} has no statistics yet, and cannot gather any during PPO; "
            "use LayerNorm or GroupNorm, or load pretrained statistics"
        )
    same, others = torch.rand(shape), (torch.zeros(shape), torch.ones(shape))
    first, again = (encoder(torch.stack([same, other])).reshape(2, -1)[0] for other in others)
    if not torch.allclose(first, again, equal_nan=True):
        raise InputError(
            "the encoder's features depend on chance or on the rest of the batch, even in evaluation mode; "
            "remove its noise, and use LayerNorm or GroupNorm in place of BatchNorm"
        )


def _lacks_statistics(layer: Any) -> bool:
    """Whether it has seen no batch, or only one, as when an encoder is run once to find a layer's size."""
    if getattr(layer, "running_mean", None) is None:
        return False
    if not (batches := getattr(layer, "num_batches_tracked", None)):
        return not layer.running_mean.any()
    return bool(batches == 1) and getattr(layer, "momentum", None) not in (None, 1)
