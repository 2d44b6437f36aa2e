"""Weightings that keep past rounds' data."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse import checks
from jaxcollapse.loop.contamination import Contamination
from jaxcollapse.parts import REQUIRED, converted

from .base import Weighting

MAX_HISTORY = 4096
_ROW_SUM_TOLERANCE = 1e-6  # Passes weights that were computed in float32.


def mean_near(guess: Array, total: Array, size: Array) -> Array:
    """``total / size``. XLA would multiply by a rounded reciprocal, a bias that compounds."""
    return guess + (total - size * guess) / size


class Window(Weighting):
    """The average of the last ``width`` rounds, or of all while there are fewer.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.variance(jc.weightings.Window(4), alpha=0, t=[2, 100]).round(4).tolist()
        [0.5, 0.25]
    """

    name = "window"
    width: int = REQUIRED

    def check(self) -> None:
        checks.integer("width", self.width, 1, MAX_HISTORY)

    def start(self, x: Array) -> tuple[Array, Any]:
        ring = jnp.zeros((self.width, *x.shape)).at[0].set(x)
        return x, (ring, ring[1 % self.width], x, x * (self.width > 1))

    def update(
        self, estimate: Array, memory: Any, x: Array, t: Array, alpha: Array
    ) -> tuple[Array, Any]:
        return self.slide(estimate, memory, x, t.astype(np.int32))

    def slide(self, estimate: Array, memory: Any, x: Array, round: Array) -> tuple[Array, Any]:
        """``update``, with the round as an integer."""
        ring, oldest, total, fresh = memory
        slot = (round - 1) % self.width
        # The sum since the ring last wrapped replaces the running total before that can drift.
        wrapped, fresh = slot == self.width - 1, fresh + x
        total = jnp.where(wrapped, fresh, total + (x - oldest))
        ring = lax.dynamic_update_index_in_dim(ring, x, slot, 0)
        # Reading after the write, for the next round, spares XLA a copy of the ring.
        memory = ring, ring[round % self.width], total, fresh * ~wrapped
        return mean_near(estimate, total, jnp.minimum(round, self.width)), memory


def _square(rows: Any) -> Any:
    """Rows that stop at the diagonal, padded with zeros."""
    if hasattr(rows, "shape"):
        return checks.array("weighting", rows)
    if not all(hasattr(row, "__len__") for row in rows):
        raise TypeError(f"weighting must be a list of rows, got {checks.show(rows)}.")
    return checks.array("weighting", [[*row, *[0] * (len(rows) - len(row))] for row in rows])


class Matrix(Weighting):
    """Equation 2 in full: row ``t`` of ``weights`` gives ``Y_t`` from ``X_1, ..., X_t``.

    ``Y_t = sum_s weights[t - 1, s - 1] X_s``. Each row sums to 1, and may stop at the diagonal.

    Example:
        >>> import jaxcollapse as jc
        >>> jc.exact.variance(jc.weightings.Matrix([[1], [0.2, 0.8]]), 0, [2]).round(4).tolist()
        [0.68]
    """

    weights: np.ndarray = converted(REQUIRED, _square)

    def __str__(self) -> str:
        return f"matrix of {len(self.weights)} rounds"

    def check(self) -> None:
        shape = self.weights.shape
        if len(shape) != 2 or shape[0] != shape[1] or not 1 <= shape[0] <= MAX_HISTORY:
            raise ValueError(
                f"weighting must be a square matrix with 1 to {MAX_HISTORY:,} rows; "
                f"got shape {shape}."
            )
        if len(ahead := np.argwhere(np.triu(self.weights, 1))):
            row, column = ahead[0]
            raise ValueError(
                f"weighting row {row + 1} (index {row}) weights round {column + 1}, which is in "
                "its future. Make the matrix lower-triangular."
            )
        sums = self.weights.sum(1, dtype=float)
        if len(wrong := np.flatnonzero(np.abs(sums - 1) > _ROW_SUM_TOLERANCE)):
            raise ValueError(
                f"weighting row {wrong[0] + 1} (index {wrong[0]}) sums to {sums[wrong[0]]:.9g}, "
                "not 1. Divide each row by its sum."
            )

    def prepare(self, contamination: Contamination, rounds: int) -> Weighting:
        if rounds > len(self.weights):
            raise ValueError(
                f"rounds is {rounds:,}, but the weighting has {len(self.weights):,} rows. "
                "Run fewer rounds, or give it more."
            )
        return self

    def start(self, x: Array) -> tuple[Array, Any]:
        return x, jnp.zeros((len(self.weights), *x.shape)).at[0].set(x)

    def update(
        self, estimate: Array, memory: Any, x: Array, t: Array, alpha: Array
    ) -> tuple[Array, Any]:
        index = t.astype(np.int32) - 1
        memory = lax.dynamic_update_index_in_dim(memory, x, index, 0)
        row = jnp.asarray(self.weights, float)[index]
        return jnp.dot(row, memory), memory
