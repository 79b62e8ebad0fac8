import sys
import warnings
from functools import reduce
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import torch

from refppo.oracle.frameworks import (
    cast,
    detaches,
    framework_returned,
    framework_taken,
    make_caller,
    to_numpy,
)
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


def test_a_detached_loss_has_a_gradient_of_zero():
    assert make_caller("torch", lambda inputs: inputs["x"].detach(), ["x"])(INPUTS)[1]["x"].tolist() == [0, 0]


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_each_chosen_input_gets_its_gradient_even_in_a_list(framework):
    call = make_caller(framework, lambda inputs: inputs["x"] * inputs["rows"][0], ["x", "rows"])
    _, gradients = call(INPUTS | {"rows": [np.array([4.0, 8.0])]})
    assert {name: to_numpy(each).tolist() for name, each in gradients.items()} == {
        "x": [2, 4],
        "rows": [[0.5, 1.5]],
    }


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


@pytest.mark.parametrize(("operations", "is_compiled"), [(1000, True), (1001, False)])
def test_a_jax_function_is_not_compiled_if_it_has_more_than_1000_operations(operations, is_compiled):
    kinds = []

    def long(inputs):
        kinds.append(type(inputs["x"]))
        return reduce(lambda x, _: jax.lax.neg(x), range(operations), inputs["x"])

    result, _ = make_caller("jax", long, None)({"x": np.ones(2)})
    assert (result.tolist(), issubclass(kinds[-1], jax.core.Tracer)) == (
        [(-1) ** operations] * 2,
        is_compiled,
    )


def test_an_unknown_or_missing_framework_is_refused(monkeypatch):
    with refuses("unknown framework 'keras': choose from numpy, torch, jax"):
        make_caller("keras", len, None)
    monkeypatch.setitem(sys.modules, "jax", None)
    with refuses("cannot load jax: import of jax halted; None in sys.modules"):
        make_caller("jax", len, None)


@pytest.mark.parametrize(
    ("function", "framework"),
    [
        (lambda x: x.mean(), "numpy"),
        (lambda x: warnings.warn("mind", stacklevel=1) or x.detach(), "torch"),
        (lambda x: x[1], "numpy"),
        (lambda x: x.detach()[1], "torch"),
        (lambda x: x.sum(dim=0), "torch"),
        (lambda x: torch.distributions.Normal(x, 1), "torch"),
        (lambda x: x.at[0], "jax"),
        (lambda x: x[9], "numpy"),  # JAX would run this
        (lambda x: x.nothing, "numpy"),
        (lambda x: sys.exit(), "numpy"),
    ],
)
def test_a_function_takes_numpys_arrays_unless_it_runs_only_on_anothers(function, framework):
    with warnings.catch_warnings(action="error"):
        assert framework_taken(function, [np.ones(1), np.ones(2)]) == framework


@pytest.mark.parametrize(
    ("loaded", "function", "imported"),
    [
        ("", lambda x: x.mean(), "numpy"),
        ("", lambda x: x.reshape(5), "numpy"),
        ("", lambda x: x.reshape(5) if len(x) == 1 else x.nothing, "numpy"),
        ("", lambda x: x.detach(), "numpy torch"),
        ("", lambda x: x.sum(dim=0), "numpy torch"),
        ("", lambda x: x if torch.is_tensor(x) else sys.exit(f"no tensor: {type(x)}"), "numpy torch"),
        ("jax", lambda x: x.at[0], "numpy jax"),
    ],
)
def test_a_framework_is_imported_only_for_an_error_that_foreign_arrays_cause(
    monkeypatch, loaded, function, imported
):
    asked, modules = [], {"numpy": np, "torch": torch, "jax": jax}
    monkeypatch.setattr("refppo.oracle.frameworks.sys", SimpleNamespace(modules={loaded: jax}))
    monkeypatch.setattr(
        "refppo.oracle.frameworks.load_framework", lambda name: asked.append(name) or modules[name]
    )
    framework_taken(function, [np.ones(1), np.ones(2)])
    assert [*dict.fromkeys(asked)] == imported.split()


@pytest.mark.parametrize(
    ("function", "framework"),
    [
        (lambda x: x.mean(), None),
        (lambda x: (torch.tensor(torch.as_tensor(x)), "with a warning"), "torch"),
        (lambda x: torch.as_tensor(x).sum().item(), None),
        (lambda x: jax.lax.stop_gradient(x) + 1, "jax"),
        (lambda x: float(jax.lax.stop_gradient(x)[0]), None),
        (lambda x: jax.device_put(np.asarray(jax.lax.stop_gradient(x))), "jax"),
    ],
)
def test_the_first_result_tells_which_framework_made_it(function, framework):
    with warnings.catch_warnings(action="error"):
        assert framework_returned(make_caller("numpy", function), np.ones(2)) == framework


def test_a_result_is_told_without_the_frameworks_that_are_not_loaded(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch")
    assert framework_returned(make_caller("numpy", jax.device_put), np.ones(2)) == "jax"


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x.detach(), True),
        (lambda x: torch.detach(x), True),
        (torch.no_grad()(lambda x: 2 * x.sum(dim=0)), True),
        (lambda x: x.sum(dim=0, keepdim=True)[0], False),
        (lambda x: torch.tensor(x.tolist()).detach(), False),
    ],
)
def test_a_gradient_that_is_stopped_is_told_from_one_that_is_lost_in_a_copy(function, expected):
    with torch.no_grad():
        assert detaches(lambda: function(torch.ones(2, requires_grad=True))) is expected


def test_a_torch_result_is_recognised_where_jax_is_not_loaded(monkeypatch):
    monkeypatch.delitem(sys.modules, "jax", raising=False)
    caller = make_caller("torch", lambda inputs: inputs["values"].sum())
    assert framework_returned(caller, {"values": np.ones(2)}) == "torch"
    assert "jax" not in sys.modules


def test_a_jax_function_whose_shapes_come_from_a_whole_number_is_compiled_once_for_each_such_number():
    traced = []

    def grouped(inputs):
        groups = jax.lax.reshape(inputs["x"], (inputs["size"], 2 // inputs["size"]))
        traced.append((inputs["size"], isinstance(groups, jax.core.Tracer)))
        return groups

    call = make_caller("jax", grouped)
    calls = [(1, 1.0), (1, 2.0), (2, 2.0)]
    results = [call({"x": np.array([x, 3]), "size": size, "unused": x})[0] for size, x in calls]
    assert [each.tolist() for each in results] == [[[1, 3]], [[2, 3]], [[2], [3]]]
    assert traced == [(1, True), (2, True)]


def test_a_whole_number_that_gives_no_shape_causes_no_new_compilation():
    traced = []
    call = make_caller("jax", lambda inputs: traced.append(1) or inputs["scale"])
    assert ([int(call({"scale": scale})[0]) for scale in (2, 3)], len(traced)) == ([2, 3], 1)


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_only_arrays_of_floats_are_cast_and_to_each_type_in_turn(framework):
    make = {"torch": torch.tensor, "jax": jax.device_put}[framework]
    # bfloat16 has eight significant bits, so it cannot hold 257.
    inputs = {"rows": [make(np.float32([257]))], "tokens": make(np.int32([257])), "scale": 257.0}
    half, back = (cast(inputs, framework, dtypes) for dtypes in (["bfloat16"], ["bfloat16", "float32"]))
    dtypes = [str(each["rows"][0].dtype).removeprefix("torch.") for each in (half, back)]
    assert dtypes == ["bfloat16", "float32"]
    assert (back["rows"][0].tolist(), back["tokens"].tolist(), back["scale"]) == ([256], [257], 257)
