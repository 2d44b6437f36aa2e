"""The layout of Philox's counter, and blocks of draws for many seeds at once.

===== ========================================================================
word  contents
===== ========================================================================
0     purpose (2 bits); a group of four rounds, or a shortcut's count (30 bits)
1, 3  the seed's low and high halves
2     the draw's site (8 bits); the element within the draw (24 bits)
===== ========================================================================

The four output words serve four consecutive rounds, so that none is wasted.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.xla.compiler import for_cpu
from jaxcollapse.xla.fusion import fuse

from .philox import Words, philox
from .transforms import normal_pair, normals

MAX_SITES = 2**8
MAX_ELEMENTS = 2**24


class Purpose(IntEnum):
    STEP = 0
    START = 1
    SHORTCUT = 2
    MIX = 3


class Draw(NamedTuple):
    """What one call of an ``Rng`` method asks for.

    ``mix(values, streams, draw, site, after)`` may recombine a block of rounds' values, in a way
    that keeps their joint law. Its own random numbers have the purpose ``MIX``.
    """

    kind: Literal["bits", "normal"]
    shape: tuple[int, ...]
    mix: Callable[..., Array] | None = None

    @property
    def dtype(self) -> Any:
        return jnp.result_type(np.uint32 if self.kind == "bits" else float)


class Streams(NamedTuple):
    """The randomness of a batch of seeds, which lie along the last axis of every result.

    The seeds share their high half.
    """

    key: Array | tuple[Array, Array]
    seed_low: Array
    seed_high: Array

    def words(self, count: Any, site: int = 0) -> Words:
        """Four uint32 words for each seed and each ``count`` (below 2^30) at one ``site``."""
        return self._words(count, np.uint32(site * MAX_ELEMENTS), Purpose.SHORTCUT)

    def first(self, draw: Draw, site: int) -> Array:
        """A draw's values in the first round."""
        return self.single(draw, site, 0, Purpose.START)

    def single(
        self, draw: Draw, site: int, count: Any, purpose: Purpose = Purpose.SHORTCUT
    ) -> Array:
        """A draw's values for one ``count`` (below 2^30), where the four words serve one draw."""
        size = math.prod(draw.shape)
        quarter = Draw(draw.kind, (-(-size // 4),))
        words = self.block(quarter, site, 4 * jnp.uint32(count), 4, purpose)
        return words.reshape(-1, words.shape[-1])[:size].reshape(*draw.shape, words.shape[-1])

    def block(
        self, draw: Draw, site: int, after: Any, rounds: int, purpose: Purpose = Purpose.STEP
    ) -> Array:
        """A draw's values in the ``rounds`` after round ``after``; both are multiples of 4."""
        size = math.prod(draw.shape)
        groups = jnp.uint32(after) // 4 + jnp.arange(rounds // 4, dtype=np.uint32)
        if not size:
            return jnp.zeros((rounds, *draw.shape, len(self.seed_low)), draw.dtype)
        if draw.kind == "normal" and for_cpu():  # Stacked first, the transform is one long loop.
            words = self.group(Draw("bits", (size,)), site, groups[:, None, None], purpose)
            values = normal_pair(jnp.stack(words[::2], 1), jnp.stack(words[1::2], 1), axis=2)
        else:
            flat = Draw(draw.kind, (size,))
            values = jnp.stack(self.group(flat, site, groups[:, None, None], purpose), 1)
        # Without the barrier the draws are fused into their users, and recomputed for each cell.
        values = lax.optimization_barrier(values).reshape(rounds, *draw.shape, len(self.seed_low))
        return draw.mix(values, self, draw, site, after) if draw.mix else values

    def group(self, draw: Draw, site: int, group: Any, purpose: Purpose = Purpose.STEP) -> Words:
        """A draw's values, before any ``mix``, in the rounds ``4 * group + (1, 2, 3, 4)``."""
        elements = jnp.arange(math.prod(draw.shape), dtype=np.uint32).reshape(*draw.shape, 1)
        words = fuse(*self._words(group, elements + np.uint32(site * MAX_ELEMENTS), purpose))
        return words if draw.kind == "bits" else normals(words)

    def _words(self, count: Any, element: Any, purpose: Purpose) -> Words:
        # Words 0 and 2 are multiplied first: that is done once, if seeds do not vary them.
        position = jnp.uint32(count) | np.uint32(purpose << 30)
        return philox((position, self.seed_low, element, self.seed_high), tuple(self.key))
