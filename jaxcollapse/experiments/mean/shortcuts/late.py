"""Gaussian noise under slowly changing gains: a whole block of rounds from its four modes."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.experiments.mean import modes
from jaxcollapse.experiments.mean.modes import BASIS, FIRST, SPAN
from jaxcollapse.tile import Runs, Tile
from jaxcollapse.xla.fusion import fuse

from .blocks import LinearBlocks


class LateBlocks(LinearBlocks):
    """For harmonic gains. It follows the same path as the plain step, to float32's rounding."""

    def advance(self, carry: Runs, t0: Array, t1: Array, tile: Tile) -> Runs:
        if len(carry.draws[0]) != SPAN or carry.draws[0].dtype != np.float32:
            return super().advance(carry, t0, t1, tile)

        def leg(loop: tuple[Array, Runs]) -> tuple[Array, Runs]:
            t, runs = loop
            # Both causes of curvature only fall, and below 1 / FIRST a cubic misses under 1e-6.
            pull = _gains(t + 1, tile) * tile.process.contamination.complement
            smooth = (t % SPAN == 0) & (t >= FIRST) & (pull.max() * FIRST <= 1)
            blocks = jnp.where(smooth, (t1 - t) // SPAN, 0)
            error = lax.fori_loop(
                0, blocks, lambda i, y: _leap(y, t + i * SPAN, tile), runs.states.error
            )
            t, runs = t + blocks * SPAN, runs._replace(states=runs.states._replace(error=error))
            end = jnp.minimum(jnp.maximum(t - t % SPAN + SPAN, FIRST), t1)
            return end, LinearBlocks.advance(self, runs, t, end, tile)

        return lax.while_loop(lambda loop: loop[0] < t1, leg, (t0, carry))[1]


def _gains(t: Array, tile: Tile) -> Array:
    """Over the rounds ``t``, and then cells."""
    return tile.process.weighting.gains((), t.astype(float)[..., None], None)[0]


def _leap(y: Array, after: Array, tile: Tile) -> Array:
    (gains,) = fuse(_gains(after + jnp.arange(1, SPAN + 1), tile))
    loss: Any
    sums: list[Any]
    loss, sums = 0.0, [0.0] * len(BASIS)
    for k in reversed(range(SPAN)):
        weight = gains[k] - gains[k] * loss
        sums = [total + row[k] * weight for total, row in zip(sums, BASIS.tolist())]
        loss += weight * tile.process.contamination.complement
    loss, *sums = (x.reshape(-1, *[1] * (y.ndim - 1)) for x in fuse(loss, *sums))
    drawn = modes.modes(tile.streams, tile.step_draws[0], 0, after)
    noise = tile.map_rounds(tile.process.draw_noise, jnp.zeros(len(BASIS), np.int32), [drawn])
    return y + (sum(total * mode for total, mode in zip(sums, fuse(*noise))) - loss * y)
