"""A linear recursion, a block of rounds at a time: the same path, with its sums regrouped."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..fusion import together, when
from ..process import Shortcut
from ..tile import Runs, Tile

_DEGREES = 6
_FEWEST_CELLS = 16  # With fewer, the full product is as quick.
_ROUNDING = 2**-21


class LinearBlocks(Shortcut):
    """``y += sum_k w_k u_k - loss * y``, where the sum is one matrix product for all cells.

    It is an increment because the kept fraction, ``1 - loss``, rounds to 1 in late rounds.
    """

    def advance(self, carry: Runs, t0: Array, t1: Array, tile: Tile) -> Runs:
        def leap(states: Any, draws: list[Array], rounds: Array, wanted: Array) -> Any:
            gains = tile.map_cells(lambda cell: cell.weighting.gain(rounds.astype(float)))
            weights, loss = _weights(gains, tile.process.natural[:, None], wanted)
            weights *= jnp.sqrt(tile.process.covariance)[:, None]
            return states._replace(error=_update(states.error, weights, loss, draws[0], wanted))

        return tile.steps(carry, t0, t1, leap)


def _dot(a: Any, b: Any) -> Array:
    return jnp.dot(a, b, precision=lax.Precision.HIGHEST)


def _weights(gains: Array, natural: Array, wanted: Array) -> tuple[Array, Array]:
    """The weight of each round's noise at the last wanted round, and the loss over those wanted.

    Weights of unwanted rounds continue the others smoothly, and must be masked.
    """
    size = len(wanted)
    k = jnp.arange(size)
    first, last = jnp.min(jnp.where(wanted, k, size)), jnp.max(jnp.where(wanted, k, 0))
    ends = jnp.append(k, first - 1)
    # Column e adds the rounds after ends[e] up to the last, or takes away those in between.
    spans = (k[:, None] <= last).astype(float) - (k[:, None] <= ends)
    log_kept = _dot(jnp.maximum(jnp.log1p(-gains * natural), -100), spans)
    return gains * jnp.exp(log_kept[:, :-1]), -jnp.expm1(log_kept[:, -1:])


def _update(y: Array, weights: Array, loss: Array, noise: Array, wanted: Array) -> Array:
    def full(y: Array) -> Array:
        return y + (_dot(jnp.where(wanted, weights, 0), noise) - loss * y)

    if len(y) < _FEWEST_CELLS or y.dtype != np.float32:
        return full(y)

    # After the first rounds, weights are polynomials in the round to within float32's rounding.
    # Then the noise is needed only in a few combinations, which all cells share.
    powers = np.polynomial.chebyshev.chebvander(np.linspace(-1, 1, len(wanted)), _DEGREES - 1)
    basis = np.linalg.qr(powers)[0].T.astype(y.dtype)
    coefficients = _dot(weights, basis.T)
    smooth = jnp.all(jnp.abs(_dot(coefficients, basis) - weights) <= _ROUNDING * jnp.abs(weights))

    def by_basis(y: Array) -> Array:
        rows = [jnp.where(wanted[k], noise[k], 0) for k in range(len(wanted))]
        sums = together(*(sum(b * row for b, row in zip(vector, rows)) for vector in basis))
        return y + (sum(coefficients[:, j, None] * sums[j] for j in range(_DEGREES)) - loss * y)

    return when(~smooth, full, when(smooth, by_basis, y))
