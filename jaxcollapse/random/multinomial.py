"""Multinomial counts by conditional binomials, at a cost that does not grow with the trials."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .binomial import binomial
from .philox import philox

_ONE_BY_ONE = 64  # More outcomes are dealt to groups first, and then within all groups at once.


def multinomial(key: Array, n: Array, weights: Array) -> Array:
    """Counts for a vector of weights, from two key words. A weight of 0 is never drawn."""
    size = len(weights)
    if size <= _ONE_BY_ONE:
        return _deal(key, 0, jnp.int32(n), weights)
    members = math.isqrt(size)
    grouped = jnp.pad(weights, (0, -size % members)).reshape(members, -1)
    totals = _deal(key, 0, jnp.int32(n), grouped.sum(0))
    return _deal(key, 1, totals, grouped).ravel()[:size]


def _deal(key: Array, stage: int, n: Array, weights: Array) -> Array:
    """Share out ``n`` along the first axis."""
    later = lax.scan(lambda total, w: (total + w, total), 0 * weights[0], weights, reverse=True)[1]

    def one(left: Array, row: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        index, weight, later = row
        # The smaller side is drawn, since a float near 1 says little about its complement.
        smaller = jnp.minimum(weight, later)
        p = jnp.where(smaller > 0, smaller / (weight + later), 0)
        count = binomial(jnp.stack(philox((index, stage, 0, 1), tuple(key))[:2]), left, p)
        count = jnp.where(weight > later, left - count, count)
        return left - count, count

    rows = jnp.arange(len(weights) - 1, dtype=np.int32), weights[:-1], later[:-1]
    last, counts = lax.scan(one, n, rows)
    return jnp.concatenate([counts, last[None]])
