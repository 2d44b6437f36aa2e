"""The argument handling that the functions in ``jc.exact`` share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxcollapse import checks


def rounds(t: ArrayLike, first: int = 1) -> np.ndarray:
    values = checks.array("t", t)
    if (bad := (values < first) | (values > 1e18) | (values % 1 != 0)).any():
        raise ValueError(f"t must be whole rounds from {first} to 1e18, got {values[bad][0]}.")
    return values.astype(np.int64)


def fractions(alpha: ArrayLike) -> np.ndarray:
    values = checks.array("alpha", alpha).astype(float)
    for extreme in (values.min(initial=0), values.max(initial=0)):
        checks.fraction("alpha", extreme)
    return values


def by_alpha(
    function: Callable[[float, np.ndarray], Any], alpha: ArrayLike, t: ArrayLike, first: int = 1
) -> np.ndarray:
    """``function(alpha, rounds)`` for each distinct alpha, with the two broadcast together."""
    alphas, times = np.broadcast_arrays(fractions(alpha), rounds(t, first))
    values = np.empty(alphas.shape)
    for value in np.unique(alphas).tolist():
        here = alphas == value
        values[here] = function(value, times[here])
    return values[()]
