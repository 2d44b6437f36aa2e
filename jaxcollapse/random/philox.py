"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), with all four output words kept.

``jax.random`` has the same generator, but folds the four words into one, which quadruples the
main cost of a simulation.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.xla.compiler import for_cpu
from jaxcollapse.xla.fusion import zero_from

Words = tuple[Array, ...]

_MULTIPLIERS = np.uint32(0xD2511F53), np.uint32(0xCD9E8D57)
_KEY_INCREMENTS = np.uint32(0x9E3779B9), np.uint32(0xBB67AE85)


@jax.jit
def philox(counter: Sequence[Any], key: Sequence[Any]) -> Words:
    """Encrypt four uint32 counter words under two key words. All six broadcast together.

    Pass the words, or what is made from them, through ``fusion.fuse``.
    """
    c0, c1, c2, c3, k0, k1 = jnp.broadcast_arrays(*(jnp.uint32(x) for x in (*counter, *key)))
    if not for_cpu():
        zero = zero_from(c0 ^ c1 ^ c2 ^ c3)
        c0, c1, c2, c3, k0, k1 = (x + zero for x in (c0, c1, c2, c3, k0, k1))
    m0, m1 = _MULTIPLIERS
    for _ in range(10):
        c0, c1, c2, c3 = (
            lax.mulhi(c2, m1) ^ c1 ^ k0,
            lax.mul(c2, m1),
            lax.mulhi(c0, m0) ^ c3 ^ k1,
            lax.mul(c0, m0),
        )
        k0, k1 = lax.add(k0, _KEY_INCREMENTS[0]), lax.add(k1, _KEY_INCREMENTS[1])
    return c0, c1, c2, c3
