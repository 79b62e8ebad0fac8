import sys

import numpy as np
import pytest
import torch

from refppo.oracle.frameworks import make_caller, to_numpy
from tests import helpers
from tests.oracle.helpers import refuses

INPUTS = {"x": np.array([1.0, 3.0]), "scale": 2}


def test_arrays_of_any_kind_and_lists_of_them_become_float64():
    array = to_numpy([torch.ones(2, requires_grad=True), (True, 3)])
    assert array.tolist() == [[1, 1], [1, 3]]
    assert to_numpy(3).dtype == np.float64
    with helpers.refuses("the result is None", TypeError):
        to_numpy(None)


def test_numpy_functions_get_copies_that_they_may_change():
    def spoil(inputs):
        inputs["rows"][0] *= 0
        return inputs["last"]

    inputs = {"rows": [np.ones(2)], "last": np.array(3.0)}
    result, gradient = make_caller("numpy", spoil)(inputs)
    assert (type(result), gradient, inputs["rows"][0].tolist()) == (np.float64, {}, [1, 1])


def test_torch_functions_get_float32_tensors():
    (result, scale), gradient = make_caller("torch", lambda inputs: [*inputs.values()])(INPUTS)
    assert (result.dtype, result.tolist(), scale, gradient) == (torch.float32, [1, 3], 2, {})


def test_the_gradient_is_that_of_the_mean_of_the_first_result_even_under_no_grad():
    def scale_in_place(inputs):
        inputs["x"] *= inputs["scale"]
        return inputs["x"] ** 2, "a diagnostic"

    with torch.no_grad():
        (loss, _), gradient = make_caller("torch", scale_in_place, ["x"])(INPUTS)
    assert (loss.tolist(), gradient["x"].tolist()) == ([4, 36], [4, 12])


def test_a_detached_loss_has_a_gradient_of_zero_and_a_plain_number_has_none():
    assert make_caller("torch", lambda inputs: inputs["x"].detach(), ["x"])(INPUTS)[1]["x"].tolist() == [0, 0]
    assert make_caller("torch", lambda inputs: inputs["x"].sum().item(), ["x"])(INPUTS) == (4, {})


def test_jax_functions_are_compiled_once_for_a_shape_and_differentiated():
    traced = []

    def squares(inputs):
        traced.append(inputs["x"].shape)
        return inputs["x"] ** 2, 7

    call = make_caller("jax", squares, ["x"])
    call(INPUTS)
    (loss, _), gradient = call(INPUTS)
    assert (float(loss.mean()), gradient["x"].tolist(), traced) == (5, [1, 3], [(2,)])


def test_a_jax_function_that_cannot_be_compiled_runs_as_it_is():
    call = make_caller("jax", lambda inputs: inputs["x"].at[0].get() if inputs["scale"] else 0, None)
    assert call(INPUTS) == (1, {})


@pytest.mark.parametrize(("rows", "runs"), [(64, 1), (65, 2)])
def test_a_jax_function_is_not_compiled_for_more_than_64_rows(rows, runs):
    seen = []
    call = make_caller("jax", lambda inputs: seen.append(inputs), None)
    for _ in range(2):
        call({"short": np.ones(1), "long": np.ones(rows)})
    assert len(seen) == runs


def test_an_unknown_or_missing_framework_is_refused(monkeypatch):
    with refuses("unknown framework 'keras': choose from numpy, torch, jax"):
        make_caller("keras", len, None)
    monkeypatch.setitem(sys.modules, "jax", None)
    with refuses("cannot load jax: import of jax halted; None in sys.modules"):
        make_caller("jax", len, None)
