"""Gaussian noise whose slow changes within a block of rounds can be drawn on their own.

The components of a block's 32 normals along the cubic polynomials are replaced by four fresh
normals: its *modes*. An orthogonal transform of independent standard normals is again such, so the
rounds are still independent standard normals. But a sum whose weights are a cubic in the round
now depends on the modes alone, and ``LateBlocks`` needs four draws for it, not 32.
"""

import numpy as np
from jax import Array

from jaxcollapse.random.streams import Draw, Purpose, Streams
from jaxcollapse.xla.fusion import cond_in_place, fuse

SPAN = 32
FIRST = 10 * SPAN
"""Earlier rounds have no modes, since weights like 1/t are far from cubic there."""

BASIS = np.linalg.qr(np.vander(np.linspace(-1, 1, SPAN), 4, increasing=True))[0].T


def modes(streams: Streams, draw: Draw, site: int, after: Array) -> Array:
    """Those of the block that follows round ``after``."""
    return streams.block(draw._replace(mix=None), site, after // SPAN * 4, 4, Purpose.MIX)


def with_modes(values: Array, streams: Streams, draw: Draw, site: int, after: Array) -> Array:
    """The ``mix`` of a normal draw. The shorter blocks of large draws stay as they are."""

    def exchange(values: Array) -> Array:
        rows, fresh = BASIS.astype(values.dtype), modes(streams, draw, site, after)
        own = (sum(b * value for b, value in zip(row, values)) for row in rows)
        changes = fuse(*(new - old for new, old in zip(fresh, own)))
        return values + sum(row.reshape(-1, *[1] * x.ndim) * x for row, x in zip(rows, changes))

    return cond_in_place(after >= FIRST, exchange, values) if len(values) == SPAN else values
