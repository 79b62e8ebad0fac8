"""How far a file's numbers may lie from the exact ones through float32 arithmetic and rounding alone.

A rounded output is allowed one unit of its last digit, plus the rounding of each input as far as the formula
magnifies it. In GAE that is about 1 / (1 - gamma * lambda) times for a reward, and 4 times for a value.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from refppo.oracle.formula import Array

FLOAT32 = float(np.finfo(np.float32).eps)
SAMPLE = 10_000
FEW = 16
# The most digits that mean rounding, in decimal and in binary (float16). Beyond, float32's noise is larger.
MOST_DIGITS = {10: 6, 2: 11}
# Errors in the values cancel along GAE's sum, but for a gain of 2. Twice that leaves room for a fault.
CANCELLING_GAIN = 4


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
                    # A few numbers of one or two digits do not show that the whole ones were cut short too.
                    is_evident = digit > 1 or fractions.size > FEW
                    return float((units if is_evident else units[:-1]).max() / 2)
    return 0.0


def input_rounding(array: Array) -> float:
    """As `rounding`, but a few different numbers of one or two digits, such as rewards of 0.1, are exact."""
    noise = rounding(array)
    is_varied = len(np.unique(array.flat[:SAMPLE])) > FEW
    return noise if is_varied or 2 * noise < largest([array]) / 100 else 0.0


def tolerances(
    output: Array, inputs: list[Array], gain: float, relative: float, cancelling: Sequence[Array] = ()
) -> list[float]:
    """For float32 arithmetic, and then, if the numbers look rounded, for that too.

    `gain` is how much the formula can magnify an error in its inputs, and `relative` its own tolerance.
    `cancelling` are further inputs, whose rounding does not build up.
    """
    tight = relative * largest([output]) + 4 * FLOAT32 * gain * largest([output, *inputs, *cancelling])
    own = rounding(output)
    # Short inputs may have been rounded along with the output, but a lone number is often logged short.
    shared = own if output.ndim else 0

    def noise(arrays: Sequence[Array]) -> float:
        return max((max(input_rounding(each), min(rounding(each), shared)) for each in arrays), default=0)

    # Twice its own, since a step may build on a later one that could not be checked.
    loss = 2 * own + gain * noise(inputs) + CANCELLING_GAIN * noise(cancelling)
    return [tight, tight + loss] if loss else [tight]
