import math

import numpy as np
import pytest

from refppo.errors import NotFiniteError, check_finite, one_line
from tests.helpers import refuses


def test_an_array_is_shown_on_one_line():
    assert one_line(np.array([[1], [2]])) == "array([[1], [2]])"


@pytest.mark.parametrize("number", [math.nan, math.inf, -math.inf])
def test_only_a_finite_number_passes(number):
    check_finite(1e308, "the loss")
    with refuses("the loss is NaN or infinite", NotFiniteError):
        check_finite(number, "the loss")
