"""A linear recursion, a block of rounds at a time: the same path, with its sums regrouped."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from ..process import Shortcut
from ..tile import Runs, Tile


class LinearBlocks(Shortcut):
    """``y += sum_k w_k u_k - loss * y``, where the sum is one matrix product for all cells.

    Written as an increment because the kept fraction ``1 - loss`` rounds to 1 in late rounds.
    """

    def advance(self, carry: Runs, t0: Array, t1: Array, tile: Tile) -> Runs:
        def leap(states: Any, draws: list[Array], rounds: Array, wanted: Array) -> Any:
            gains = tile.map_cells(lambda cell: cell.weighting.gain(rounds.astype(float)))
            gains = jnp.where(wanted, gains, 0)
            loss = _lost_from(gains * tile.process.natural[:, None])
            weights = gains * (1 - _shift(loss, 1)) * jnp.sqrt(tile.process.covariance)[:, None]
            noise = jnp.dot(weights, draws[0], precision=lax.Precision.HIGHEST)
            return states._replace(error=states.error + (noise - loss[:, :1] * states.error))

        return tile.steps(carry, t0, t1, leap)


def _shift(x: Array, by: int) -> Array:
    return jnp.pad(x[:, by:], ((0, 0), (0, by)))


def _lost_from(loss: Array) -> Array:
    """``1 - prod_{j >= k} (1 - loss_j)`` for each k, without forming a number near 1."""
    span = 1
    while span < loss.shape[1]:
        loss = lax.optimization_barrier(loss + _shift(loss, span) * (1 - loss))
        span *= 2
    return loss
