"""Arithmetic for use within kernels, in forms that the compiler can vectorise, as it cannot libm's."""

import math
from typing import Any

import numpy as np

from .backends import kernel, viewing_kernel


def _tanh_fraction(depth: int) -> list[tuple[Any, ...]]:
    """Lambert's `tanh x = x / (1 + x² / (3 + x² / (5 + ...)))`, cut at `depth`, as two polynomials in x²."""
    square = np.polynomial.Polynomial([0, 1])
    numerator, denominator = 0 * square, square**0
    for level in range(depth, 0, -1):
        numerator, denominator = denominator, (2 * level - 1) * denominator + square * numerator
    return [tuple((part.coef[::-1] / denominator.coef[0]).astype(np.float32)) for part in (numerator, denominator)]


_NUMERATOR, _DENOMINATOR = _tanh_fraction(14)
_SATURATED, _HALF = np.float32(9), np.float32(0.5)
_EXP_SERIES = tuple(np.float32(math.log(2) ** power / math.factorial(power)) for power in range(7, -1, -1))
ABSENT = np.float32(-1e30)
NEGLIGIBLE = np.float32(-30)  # Below the best. Such a score gets no weight, and so makes no denormal numbers.
_ZEROS = (np.float32(0),) * 4
_LOG2_E, _LEAST_POWER = np.float32(1 / math.log(2)), np.float32(-126)


@kernel
def exp(x: Any) -> Any:
    """For `x` below 88. The nearest whole power of 2 is written straight into a float's exponent."""
    power = max(x * _LOG2_E, _LEAST_POWER)
    whole, rest = np.floor(power + _HALF), np.float32(0)
    for coefficient in _EXP_SERIES:
        rest = rest * (power - whole) + coefficient
    return rest * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@kernel
def tanh(x: Any) -> Any:
    """Exact to 1e-6."""
    x = min(max(x, -_SATURATED), _SATURATED)
    numerator = denominator = np.float32(0)
    for coefficient in _NUMERATOR:
        numerator = numerator * (x * x) + coefficient
    for coefficient in _DENOMINATOR:
        denominator = denominator * (x * x) + coefficient
    return x * numerator / denominator


@kernel
def sigmoid(x: Any) -> Any:
    return _HALF + _HALF * tanh(_HALF * x)


@viewing_kernel
def copy(source: Any, target: Any) -> None:
    """Assigning to a slice checks for overlap, which is slow to run and takes seconds to compile."""
    for at in range(len(source)):
        target[at] = source[at]


@kernel
def _in_order(bits: Any) -> Any:
    """A float's bits as an integer that sorts as the float does, and back."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@viewing_kernel
def largest(values: Any) -> Any:
    """The compiler vectorises a maximum of integers only."""
    best = np.int32(-(2**31))
    for at in range(len(values)):
        best = max(best, _in_order(np.float32(values[at]).view(np.int32)))
    return np.int32(_in_order(best)).view(np.float32)


@viewing_kernel
def multiply(vectors: Any, matrix: Any, out: Any) -> None:
    """`out = vectors @ matrix.T`. Sums that run side by side share their loads, which are what takes the time."""
    rows, units = len(vectors) - len(vectors) % 4, len(matrix) - len(matrix) % 4
    for unit in range(0, units, 4):
        weights = matrix[unit], matrix[unit + 1], matrix[unit + 2], matrix[unit + 3]
        for row in range(0, rows, 4):
            first = second = third = fourth = _ZEROS
            for at in range(matrix.shape[1]):
                first = _add_scaled(first, vectors[row, at], weights, at)
                second = _add_scaled(second, vectors[row + 1, at], weights, at)
                third = _add_scaled(third, vectors[row + 2, at], weights, at)
                fourth = _add_scaled(fourth, vectors[row + 3, at], weights, at)
            _store(first, out[row], unit)
            _store(second, out[row + 1], unit)
            _store(third, out[row + 2], unit)
            _store(fourth, out[row + 3], unit)
        for row in range(rows, len(vectors)):
            sums = _ZEROS
            for at in range(matrix.shape[1]):
                sums = _add_scaled(sums, vectors[row, at], weights, at)
            _store(sums, out[row], unit)
    for unit in range(units, len(matrix)):
        for row in range(len(vectors)):
            total = np.float32(0)
            for at in range(matrix.shape[1]):
                total += vectors[row, at] * matrix[unit, at]
            out[row, unit] = total


@viewing_kernel
def _add_scaled(sums: Any, scale: Any, weights: Any, at: int) -> Any:
    return (
        sums[0] + scale * weights[0][at],
        sums[1] + scale * weights[1][at],
        sums[2] + scale * weights[2][at],
        sums[3] + scale * weights[3][at],
    )


@viewing_kernel
def _store(sums: Any, out: Any, start: int) -> None:
    out[start], out[start + 1], out[start + 2], out[start + 3] = sums


@viewing_kernel
def softmax(scores: Any) -> None:
    """In place. Scores that are `ABSENT` get no weight, even if all are."""
    best, total = max(largest(scores), ABSENT / np.float32(2)), np.float32(0)
    for at in range(len(scores)):
        weight = exp(scores[at] - best)
        scores[at] = weight = np.float32(0) if scores[at] - best < NEGLIGIBLE else weight
        total += weight
    for at in range(len(scores) if total else 0):
        scores[at] /= total


@viewing_kernel
def run_cell(inputs: Any, products: Any, gates: Any, old: Any, new: Any, output: Any) -> None:
    """An LSTM's step from the two parts of its gates, and its `old` cell. `gates` is left activated."""
    size = len(output)
    for unit in range(4 * size):
        gates[unit] = inputs[unit] + products[unit]
    admit, keep, fresh, show = gates[:size], gates[size : 2 * size], gates[2 * size : 3 * size], gates[3 * size :]
    for gate in (admit, keep, show):
        for unit in range(size):
            gate[unit] = sigmoid(gate[unit])
    for unit in range(size):
        fresh[unit] = tanh(fresh[unit])
    for unit in range(size):
        new[unit] = keep[unit] * old[unit] + admit[unit] * fresh[unit]
    for unit in range(size):
        output[unit] = show[unit] * tanh(new[unit])
