"""Put a torch module's state into a checkpoint, and take it out again, bit for bit.

An ordinary tensor goes in under its own name. Whatever else a state_dict may hold, such as a bfloat16 tensor
or a module's extra state, goes among the checkpoint's values as plain data.
"""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from refppo.errors import InputError
from refppo.runs.checkpoint import Checkpoint

ORDINARY = (torch.float32, torch.float64, torch.float16, torch.int64, torch.int32, torch.uint8, torch.bool)
# The dtypes and layouts, by the names that they print as. A checkpoint can ask for nothing else of torch's.
CONSTANTS = {str(each): each for each in vars(torch).values() if isinstance(each, torch.dtype | torch.layout)}


def save_state(state: Mapping[str, Any], prefix: str, checkpoint: Checkpoint) -> None:
    """A copy, which later steps leave alone."""
    for name, value in state.items():
        if isinstance(value, Tensor) and value.dtype in ORDINARY and value.layout == torch.strided:
            checkpoint.tensors[prefix + name] = value.numpy(force=True).copy()  # which is in row order
        else:
            checkpoint.values["state"][prefix + name] = pack(value)


def load_state(prefix: str, checkpoint: Checkpoint) -> OrderedDict[str, Any]:
    tensors, others = _under(prefix, checkpoint.tensors), _under(prefix, checkpoint.values["state"])
    return OrderedDict(
        {name: torch.tensor(array) for name, array in tensors.items()}
        | {name: unpack(packed) for name, packed in others.items()}
    )


def _under(prefix: str, stored: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in stored.items() if name.startswith(prefix)}


def save_weights(module: nn.Module, prefix: str, checkpoint: Checkpoint) -> None:
    state = nn.Module.state_dict(module)
    save_state(state, prefix, checkpoint)
    # Torch hangs each submodule's version on the state_dict. Without it, a module assumes its oldest format.
    checkpoint.values["module_versions"][prefix] = vars(state)["_metadata"]


def load_weights(module: nn.Module, prefix: str, checkpoint: Checkpoint) -> None:
    state = load_state(prefix, checkpoint)
    vars(state)["_metadata"] = checkpoint.values["module_versions"].get(prefix)
    try:
        nn.Module.load_state_dict(module, state)
    except RuntimeError:
        raise InputError(
            "the saved weights do not fit; restore the encoder and signals that were trained"
        ) from None


def pack(value: Any) -> tuple[Any, ...]:
    """A tag, then parts that hold nothing of torch's."""
    if isinstance(value, Tensor) and (parts := _parts(value)):
        return parts[0], *map(pack, parts[1:])
    if isinstance(value, torch.dtype | torch.layout):
        return "constant", str(value)
    if isinstance(value, torch.Size):
        return "size", [*value]
    if type(value) in (dict, OrderedDict):
        return "mapping", type(value)({key: pack(part) for key, part in value.items()})
    if type(value) in (list, tuple):
        return "sequence", type(value)(map(pack, value))
    return "plain", deepcopy(value)


def _parts(tensor: Tensor) -> tuple[Any, ...] | None:
    """Its kind, and what it is made of. None if that would lose something: the tensor is then refused."""
    if tensor.layout == torch.sparse_coo:  # these two accessors, unlike the plain ones, need no coalescing
        return "coordinates", tensor._indices(), tensor._values(), tensor.shape, tensor.is_coalesced()
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return (
            "compressed",
            tensor.crow_indices(),
            tensor.col_indices(),
            tensor.values(),
            tensor.shape,
            tensor.layout,
        )
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        return (
            "compressed",
            tensor.ccol_indices(),
            tensor.row_indices(),
            tensor.values(),
            tensor.shape,
            tensor.layout,
        )
    if tensor.dtype in (torch.qint8, torch.quint8):  # which float32 holds exactly
        if tensor.qscheme() == torch.per_tensor_affine:
            return "quantized", tensor.dequantize(), tensor.q_scale(), tensor.q_zero_point(), tensor.dtype
        scales = (
            tensor.q_per_channel_scales(),
            tensor.q_per_channel_zero_points(),
            tensor.q_per_channel_axis(),
        )
        return "quantized by channel", tensor.dequantize(), *scales, tensor.dtype
    if tensor.is_quantized:
        return None
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.flatten())
    return "dense", flat.view(torch.uint8).numpy(), tensor.dtype, tensor.shape


def unpack(packed: tuple[Any, ...]) -> Any:
    match packed:
        case "plain", value:
            return value
        case "constant", name:
            return CONSTANTS[name]
        case "size", sizes:
            return torch.Size(sizes)
        case "mapping", mapping:
            return type(mapping)({key: unpack(part) for key, part in mapping.items()})
        case "sequence", parts:
            return type(parts)(map(unpack, parts))
    return TENSORS[packed[0]](*map(unpack, packed[1:]))


def _dense(content: Any, dtype: torch.dtype, shape: torch.Size) -> Tensor:
    tensor = torch.empty(shape.numel(), dtype=dtype)
    tensor.view(torch.uint8).numpy()[:] = content
    return tensor.view(shape)


# Torch checks a sparse tensor's indices only if asked, and would otherwise read wherever a file pointed it.
def _coordinates(indices: Tensor, values: Tensor, shape: torch.Size, is_coalesced: bool) -> Tensor:
    return torch.sparse_coo_tensor(indices, values, shape, is_coalesced=is_coalesced, check_invariants=True)


def _compressed(
    starts: Tensor, indices: Tensor, values: Tensor, shape: torch.Size, layout: torch.layout
) -> Tensor:
    return torch.sparse_compressed_tensor(
        starts, indices, values, shape, layout=layout, check_invariants=True
    )


TENSORS: dict[str, Callable[..., Tensor]] = {
    "dense": _dense,
    "coordinates": _coordinates,
    "compressed": _compressed,
    "quantized": torch.quantize_per_tensor,
    "quantized by channel": torch.quantize_per_channel,
}
