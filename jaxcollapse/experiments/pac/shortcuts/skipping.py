"""Skipping to the next example of a rare kind.

If each example is of that kind with chance ``p``, the distance to the next is geometric, which is
``1 + floor(E / -log(1 - p))`` for an exponential ``E``. It has no memory, so an unused one can be
dropped and drawn afresh, with a new ``p``.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse.lookahead import NEVER


def scale(chance: Any) -> Array:
    """``1 / -log(1 - p)``, which is +inf at 0."""
    return 1 / jnp.abs(jnp.log1p(-chance))


def gap(exponential: Array, scale: Any) -> Array:
    """The distance, as a float since it can be huge."""
    return jnp.floor(exponential * scale) + 1


def whole(count: Array) -> Array:
    """As an integer that can be added to a round without overflow."""
    return jnp.minimum(count, NEVER - 1).astype(np.int32)


def locate(slot: Array, n: Any) -> tuple[Array, Array]:
    """How many rounds of ``n`` examples lie before a slot, and its place in its own round."""
    rounds = jnp.floor((slot + 0.5) / n)
    return whole(rounds), jnp.clip(slot - rounds * n, 0, n - 1)
