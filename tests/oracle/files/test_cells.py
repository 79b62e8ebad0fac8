import math

import numpy as np
import pytest

from refppo.oracle.files.cells import read_cell


@pytest.mark.parametrize(
    "text",
    [
        "-1.5",
        "-1,5",
        "\N{MINUS SIGN}1.5",
        "-15E-1",
        "[-1.5]",
        "[[-1.5]]",
        "np.float32(-1.5)",
        "array([-1.5], dtype=float32)",
        "tensor(-1.5000, device='cuda:0',\n       grad_fn=<SelectBackward0>)",
        "tf.Tensor(-1.5, shape=(), dtype=float32)",
    ],
    ids=ascii,
)
def test_a_number_is_the_same_however_it_was_printed(text):
    assert read_cell(text) == -1.5


@pytest.mark.parametrize("text", ["[1, 2]", "[1. 2.]", "tensor([[1.],\n        [2.]])"], ids=ascii)
def test_an_array_gives_all_its_numbers(text):
    assert read_cell(text) == [1, 2]


@pytest.mark.parametrize(
    ("yes", "no"),
    [
        ("True", "False"),
        ("WAHR", "FALSCH"),
        ("VRAI", "FAUX"),
        ("ИСТИНА", "ЛОЖЬ"),
        ("tensor(True)", "[False]"),
        (repr(np.True_), repr(np.False_)),
    ],
    ids=ascii,
)
def test_truth_values_are_one_and_zero(yes, no):
    assert (read_cell(yes), read_cell(no)) == (1, 0)


@pytest.mark.parametrize(
    "text", ["", "NA", "NaN", "null", "None", "#N/A", "<NA>", "-", "\N{EM DASH}"], ids=ascii
)
def test_a_blank_is_not_a_number(text):
    assert math.isnan(read_cell(text))


@pytest.mark.parametrize("text", ["one", "1 2", "1.234,5", "[1 ... 9]", "5%", "#DIV/0!"])
def test_anything_else_is_unreadable(text):
    assert read_cell(text) is None
