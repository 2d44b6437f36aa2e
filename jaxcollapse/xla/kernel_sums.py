"""Sums of Gaussian kernels over all pairs of two sets of points."""

from functools import reduce

import jax.numpy as jnp
from jax import Array, lax

from .compiler import for_cpu
from .exponential import decay

_GROUP = 10  # The points that a CPU takes in one pass over `x`.
_MOST_UNROLLED = 4


def log_kernel_sums(x: Array, points: Array, weights: Array, variance: Array) -> Array:
    """``log sum_j weights_j exp(-|x_i - points_j|^2 / (2 variance))`` for each row ``x_i``.

    Each sum is taken relative to its largest term. A CPU goes through the points a few at a time,
    so that it vectorises over ``x`` and never stores the pairs.
    """
    scale, d = lax.rsqrt(2 * variance), points.shape[1]
    columns = lax.optimization_barrier(jnp.asarray(x).T * scale)
    rows = jnp.column_stack([points * scale, -jnp.log(weights)])

    def cost(row: Array) -> Array:
        if d > _MOST_UNROLLED:
            return jnp.sum((columns - row[..., :d, None]) ** 2, -2) + row[..., d, None]
        return sum(((columns[k] - row[..., k, None]) ** 2 for k in range(d)), row[..., d, None])

    if not for_cpu():
        least = cost(rows).min(0)
        return jnp.log(decay(cost(rows) - least).sum(0)) - least

    def lower(least: Array, group: Array) -> tuple[Array, None]:
        return reduce(lambda a, b: jnp.where(a < b, a, b), map(cost, group), least), None

    def add(total: Array, group: Array) -> tuple[Array, None]:
        return sum((decay(cost(row) - least) for row in group), total), None

    size = _GROUP if d <= _MOST_UNROLLED else 1
    groups = jnp.pad(rows, [(0, -len(rows) % size), (0, 0)], constant_values=jnp.inf)
    groups = groups.reshape(-1, size, d + 1)
    least = lax.scan(lower, jnp.full(len(x), jnp.inf), groups)[0]
    return jnp.log(lax.scan(add, jnp.zeros(len(x)), groups)[0]) - least
