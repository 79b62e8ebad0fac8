from collections import OrderedDict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from refppo import InputError
from refppo.runs.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from refppo.runs.weights import load_state, load_weights, save_state, save_weights

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
DTYPES = ["bfloat16", "float16", "float32", "float64", "float8_e5m2", "complex64", "int8", "int32", "int64"]


def blank():
    return Checkpoint({}, {"state": {}, "module_versions": {}})


def through_file(checkpoint, folder):
    write_checkpoint(folder / "one", checkpoint)
    return read_checkpoint(folder / "one", "")


def round_trip(value, folder):
    checkpoint = blank()
    save_state({"a.b": value}, "mine.", checkpoint), save_state({"a.b": 0}, "other.", checkpoint)
    [(name, loaded)] = load_state("mine.", through_file(checkpoint, folder)).items()
    assert name == "a.b"
    return loaded


def bits(tensor):
    return tensor.dtype, tensor.shape, tensor.flatten().contiguous().view(torch.uint8).tolist()


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_tensor_of_any_dtype_and_order_in_memory_comes_back_bit_for_bit(tmp_path, dtype):
    table = torch.arange(48.0).div(3).to(getattr(torch, dtype)).reshape(2, 2, 3, 4)
    for tensor in table.permute(0, 3, 1, 2), table[0, 0, :, 1], table[0, 0, 0, 1]:
        assert bits(round_trip(tensor, tmp_path)) == bits(tensor)
    assert round_trip(table[:0], tmp_path).shape == (0, 2, 3, 4)


@given(st.sampled_from(DTYPES), st.binary(min_size=16, max_size=16))
def test_any_bits_come_back_even_those_of_a_nan(dtype, content):
    tensor, checkpoint = torch.tensor([*content], dtype=torch.uint8).view(getattr(torch, dtype)), blank()
    save_state({"a": tensor}, "", checkpoint)
    assert bits(load_state("", checkpoint)["a"]) == bits(tensor)


def test_an_ordinary_tensor_stands_under_its_own_name_for_any_reader_of_safetensors():
    checkpoint = blank()
    save_state({"a": torch.ones(1, requires_grad=True)}, "mine.", checkpoint)
    assert ({name: array.tolist() for name, array in checkpoint.tensors.items()}) == {"mine.a": [1]}


def test_what_is_saved_is_a_copy():
    state = {"a": torch.zeros(1), "b": torch.zeros(1).bfloat16(), "c": np.zeros(1)}
    save_state(state, "", checkpoint := blank())
    for value in state.values():
        value += 1
    assert [value.item() for value in load_state("", checkpoint).values()] == [0, 0, 0]


@pytest.mark.parametrize("name", ["coo", "csr", "csc", "bsr", "bsc"])
def test_a_sparse_tensor_keeps_its_layout_shape_and_entries(tmp_path, name):
    entries, blocks = [[0, 2, 0, 0], [3, 0, 0, 0]], (1, 2) if name.startswith("b") else None
    tensor = torch.tensor(entries).to_sparse(layout=getattr(torch, f"sparse_{name}"), blocksize=blocks)
    loaded = round_trip(tensor, tmp_path)
    assert (loaded.layout, loaded.to_dense().tolist()) == (tensor.layout, entries)
    assert loaded.values().equal(tensor.values())


def test_entries_that_were_not_summed_stay_apart(tmp_path):
    loaded = round_trip(torch.sparse_coo_tensor([[1, 1]], [2, 3], (2,)), tmp_path)
    assert (loaded.is_coalesced(), loaded._values().tolist()) == (False, [2, 3])


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.sparse_coo_tensor([[5]], [1], (2,)),
        lambda: torch.sparse_csr_tensor([0, 1], [5], [1], (1, 2)),
    ],
    ids=["coo", "csr"],
)
def test_a_sparse_tensor_whose_entries_lie_outside_it_is_refused_before_torch_reads_there(make):
    save_state({"a": make()}, "", checkpoint := blank())
    with pytest.raises(RuntimeError, match=r"inconsistent|not satisfied"):
        load_state("", checkpoint)


def test_quantized_integers_too_wide_to_come_back_exactly_are_refused(tmp_path):
    with pytest.raises(InputError, match="the type Tensor is not supported"):
        round_trip(torch.quantize_per_tensor(torch.ones(1), 1, 0, torch.qint32), tmp_path)


def test_a_quantized_tensor_keeps_its_integers_and_scales(tmp_path):
    numbers, scales = torch.tensor([[0.3, -1.1], [2.0, 0.7]]), torch.tensor([0.1, 0.3], dtype=torch.float64)
    whole = torch.quantize_per_tensor(numbers, 0.1, 20, torch.quint8)
    by_column = torch.quantize_per_channel(numbers, scales, torch.tensor([1, 2]), 1, torch.qint8)
    for tensor in whole, by_column:
        loaded = round_trip(tensor, tmp_path)
        assert (loaded.int_repr().tolist(), loaded.dequantize().tolist()) == (
            tensor.int_repr().tolist(),
            tensor.dequantize().tolist(),
        )


def test_extra_state_keeps_its_containers_and_whatever_they_hold(tmp_path):
    weight = torch.tensor([1.5], requires_grad=True)
    extra = {1: [OrderedDict(a=(weight, torch.qint8))], "size": torch.Size([2]), "more": ({3}, None, "plain")}
    loaded = round_trip(extra, tmp_path)
    assert repr(loaded) == repr(extra).replace(", requires_grad=True", "")


def test_extra_state_that_only_pickle_could_store_is_refused_by_its_place(tmp_path):
    with pytest.raises(
        InputError, match=r"^cannot store checkpoint\['state'\]\['mine.a.b'\].* object is not"
    ):
        round_trip(object(), tmp_path)


class Versioned(nn.Linear):
    """Like torch's own modules, it converts weights that an older version of it saved."""

    _version = 2

    def _load_from_state_dict(self, state, prefix, metadata, *more):
        if metadata.get("version", 1) < 2:
            state[f"{prefix}weight"] *= -1
        super()._load_from_state_dict(state, prefix, metadata, *more)


def test_a_module_is_told_which_version_of_it_saved_the_weights(tmp_path):
    saved, loaded = (nn.Sequential(Versioned(1, 1)) for _ in range(2))
    save_weights(saved, "policy.", checkpoint := blank())
    load_weights(loaded, "policy.", through_file(checkpoint, tmp_path))
    assert loaded[0].weight.equal(saved[0].weight)


def test_a_checkpoint_can_ask_torch_for_a_dtype_but_not_for_a_function():
    checkpoint = blank()
    checkpoint.values["state"] = {
        "fine.a": ("constant", "torch.int8"),
        "odd.a": ("constant", str(torch.load)),
    }
    assert load_state("fine.", checkpoint) == {"a": torch.int8}
    with pytest.raises(KeyError):
        load_state("odd.", checkpoint)
