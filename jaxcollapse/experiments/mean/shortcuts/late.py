"""Gaussian noise under slowly changing gains: a whole block of rounds from four draws.

A block adds a weighted sum of its 32 rounds' noise to the error (see ``blocks``). Late in a run,
weights like 1/t are a cubic in the round to within rounding. Such a sum depends only on the noise's
four components along the cubics, which ``modes`` lets us draw without the rest.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.experiments.mean import modes
from jaxcollapse.experiments.mean.modes import BASIS, FIRST, SPAN
from jaxcollapse.experiments.mean.recursion import block_weights
from jaxcollapse.tile import Runs, Tile
from jaxcollapse.xla.fusion import fuse

from .blocks import LinearBlocks


class LateBlocks(LinearBlocks):
    """For harmonic gains. It follows the same path as the plain step, to within rounding."""

    def advance(self, carry: Runs, t0: Array, t1: Array, tile: Tile) -> Runs:
        if tile.block != SPAN or self._is_brief(tile):
            return super().advance(carry, t0, t1, tile)
        # A cubic misses by 1e-6 in round FIRST, and by 1e-14 a hundred times later.
        first = FIRST if tile.step_draws[0].dtype == np.float32 else 100 * FIRST

        def leg(loop: tuple[Array, Runs]) -> tuple[Array, Runs]:
            t, runs = loop
            # The weights curve with 1 / t and with the pull, and both only fall.
            pull = _gains(t + 1, tile) * tile.process.contamination.complement
            smooth = (t % SPAN == 0) & (t >= first) & (pull.max() * first <= 1)
            blocks = jnp.where(smooth, (t1 - t) // SPAN, 0)
            error = lax.fori_loop(
                0, blocks, lambda i, y: _leap(y, t + i * SPAN, tile), runs.states.error
            )
            t, runs = t + blocks * SPAN, runs._replace(states=runs.states._replace(error=error))
            end = jnp.minimum(jnp.maximum(t - t % SPAN + SPAN, first), t1)
            return end, LinearBlocks.advance(self, runs, t, end, tile)

        return lax.while_loop(lambda loop: loop[0] < t1, leg, (t0, carry))[1]


def _gains(t: Array, tile: Tile) -> Array:
    """Over the rounds ``t``, and then cells."""
    return tile.process.weighting.gains((), t.astype(float)[..., None], None)[0]


def _leap(y: Array, after: Array, tile: Tile) -> Array:
    (gains,) = fuse(_gains(after + jnp.arange(1, SPAN + 1), tile))
    weights, loss = block_weights(gains, [tile.process.contamination.complement] * SPAN)
    rows = BASIS[:, ::-1].tolist()
    sums: list[Any] = [sum(b * w for b, w in zip(row, weights[::-1])) for row in rows]
    loss, *sums = (x.reshape(-1, *[1] * (y.ndim - 1)) for x in fuse(loss, *sums))
    drawn = modes.modes(tile.streams, tile.step_draws[0], 0, after)
    noise = tile.map_rounds(tile.process.draw_noise, jnp.zeros(len(BASIS), np.int32), [drawn])
    y += sum(total * mode for total, mode in zip(sums, fuse(*noise))) - loss * y
    return tile.laid_out(y)
