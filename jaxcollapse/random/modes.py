"""Normal noise whose slow changes within a block of rounds can be drawn on their own.

A block's components along the cubic polynomials are taken out, and replaced by four fresh normals:
its *modes*. The rounds are then still independent standard normals. A sum whose weights are a cubic
in the round depends on the modes alone, so it needs four draws and not 32.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..fusion import when
from .streams import Draw, Purpose, Streams

SPAN = 32
FIRST = 10 * SPAN
"""Earlier rounds have no modes, since weights like 1/t are far from cubic there."""

BASIS = np.linalg.qr(np.vander(np.linspace(-1, 1, SPAN), 4, increasing=True))[0].T


def modes(streams: Streams, draw: Draw, site: int, after: Array) -> Array:
    """Those of the block that follows round ``after``."""
    return streams.block(draw, site, after // SPAN * 4, 4, Purpose.MODES)


def with_modes(values: Array, streams: Streams, draw: Draw, site: int, after: Array) -> Array:
    def exchange(values: Array) -> Array:
        own = jnp.tensordot(BASIS, values, 1, precision=lax.Precision.HIGHEST)
        change = modes(streams, draw, site, after) - own
        return values + sum(
            np.reshape(row, (-1, *[1] * x.ndim)) * x for row, x in zip(BASIS, change)
        )

    return when(after >= FIRST, exchange, values)
