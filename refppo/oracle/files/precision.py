"""How far a file's numbers may lie from the truth with no bug to blame."""

from collections.abc import Iterable

import numpy as np

from refppo.oracle.formula import Array

FLOAT32 = float(np.finfo(np.float32).eps)
SAMPLE = 10_000
FEW = 16
# The most digits that mean rounding, in decimal and in binary (float16). Beyond, float32's noise is larger.
MOST_DIGITS = {10: 6, 2: 11}


def largest(arrays: Iterable[Array]) -> float:
    """The largest finite magnitude."""
    return max(float(np.abs(array).max(initial=0, where=np.isfinite(array))) for array in arrays)


def rounding(array: Array) -> float:
    """Half the last digit of the largest number, if all were rounded to a few digits. Integers are exact.

    >>> rounding(np.array([3.14, -2.72, 0.5])), rounding(np.array([np.pi, np.e]))
    (0.005, 0.0)
    """
    sample = array.flat[:SAMPLE]
    fractions = sample[np.isfinite(sample) & (sample != sample.round())]
    if fractions.size:
        for base, most in MOST_DIGITS.items():
            exponents = np.floor(np.emath.logn(base, np.abs([*fractions, largest([array])])))
            for digit in range(most):
                units = base ** (exponents - digit)
                scaled = fractions / units[:-1]
                if np.allclose(scaled, scaled.round(), rtol=FLOAT32):
                    return float(units[-1] / 2)
    return 0.0


def input_rounding(array: Array) -> float:
    """As `rounding`, but a few different numbers of one or two digits, such as rewards of 0.1, are exact."""
    noise = rounding(array)
    is_varied = len(np.unique(array.flat[:SAMPLE])) > FEW
    return noise if is_varied or 2 * noise < largest([array]) / 100 else 0.0


def tolerances(output: Array, inputs: list[Array], gain: float, relative: float) -> list[float]:
    """For float32 arithmetic, and then, if the numbers look rounded, for that too.

    `gain` is how much the formula can magnify an error in its inputs, and `relative` its own tolerance.
    """
    tight = relative * largest([output]) + 4 * FLOAT32 * gain * largest([output, *inputs])
    # Rounded outputs tell of rounded inputs, but a lone number is often logged short by itself.
    loss = max(
        [rounding(output) * (gain if output.ndim else 2), *(gain * input_rounding(each) for each in inputs)]
    )
    return [tight, tight + loss] if loss else [tight]
