"""Linear recurrences in float64 on the host, from which exact values follow."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.blas import dtbsv

_STRETCH = 2**14
_LEAST = 1e-300  # Smaller values count as 0, since subnormal numbers are slow.


def advance(last: ArrayLike, matrix: Any, constant: Any, steps: int) -> np.ndarray:
    """``x_0 = last`` and ``x_k = A_k x_{k-1} + c_k`` up to ``steps``, over (component, k).

    ``matrix[i][j]`` and ``constant[i]`` are numbers or arrays over the steps. Together the steps
    are one banded triangular system, which BLAS solves without a loop in Python.
    """
    size = np.size(last)
    band, right = np.zeros((steps + 1, size, 2 * size)), np.empty((steps + 1, size))
    right[0] = last
    for i in range(size):
        right[1:, i] = constant[i]
        for j in range(size):
            band[:-1, j, size + i - j] = -matrix[i][j]
    found = dtbsv(2 * size - 1, band.reshape(-1, 2 * size).T, right.ravel(), lower=1, diag=1)
    return found.reshape(-1, size).T


def solve(
    t: np.ndarray, first: ArrayLike, terms: Callable[[np.ndarray], tuple[Any, Any]]
) -> np.ndarray:
    """``x_1 = first`` and ``x_t = A_t x_{t-1} + c_t``, over (component, sorted rounds ``t``).

    ``terms(rounds)`` gives ``A, c`` as for ``advance``. It is called with consecutive stretches of
    rounds, as floats, from 2 on, so it may keep a memory.
    """
    last = np.array(first, float)
    values = np.tile(last[:, None], len(t))
    for start in range(2, int(t[-1]) + 1, _STRETCH):
        end = min(start + _STRETCH, int(t[-1]) + 1)
        found = advance(last, *terms(np.arange(start, end, dtype=float)), end - start)
        wanted = slice(*np.searchsorted(t, [start, end]))
        values[:, wanted] = found[:, t[wanted] - (start - 1)]
        last = np.where(np.abs(found[:, -1]) < _LEAST, 0, found[:, -1])
    return np.where(np.abs(values) < _LEAST, 0, values)
