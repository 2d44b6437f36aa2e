"""JAX's primitives for one small matrix, as loops of arithmetic over its columns."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import jaxpr_as_fun


def linear_solve(*arrays: Array, const_lengths: Any, jaxprs: Any) -> list[Array]:
    """``lax.custom_linear_solve`` without what only its derivatives need."""
    start = const_lengths.matvec + const_lengths.vecmat
    constants = arrays[start : start + const_lengths.solve]
    return jaxpr_as_fun(jaxprs.solve)(*constants, *arrays[sum(const_lengths) :])


def _entry(x: Array, k: Array, axis: int = 0) -> Array:
    return lax.dynamic_index_in_dim(x, k, axis, keepdims=False, allow_negative_indices=False)


def lu(matrix: Array) -> tuple[Array, Array, Array]:
    """Gaussian elimination with partial pivoting: the factors, the pivots and the permutation."""
    places = jnp.arange(len(matrix), dtype=np.int32)

    def eliminate(carry: tuple[Array, Array], k: Array) -> tuple[tuple[Array, Array], Array]:
        sizes = jnp.where(places >= k, jnp.abs(_entry(carry[0], k, 1)), -1)
        pivot = lax.optimization_barrier(lax.argmax(sizes, 0, np.int32))

        def swapped(x: Array) -> Array:
            row = lax.broadcasted_iota(np.int32, x.shape, 0)
            chosen = jnp.where(row == pivot, x, 0).sum(0, x.dtype)
            return jnp.where(row == k, chosen, jnp.where(row == pivot, _entry(x, k), x))

        a, order = lax.optimization_barrier(jax.tree.map(swapped, carry))
        row, column = _entry(a, k), _entry(a, k, 1)
        factors = (column / jnp.where(_entry(row, k) == 0, 1, _entry(row, k)))[:, None]
        below = jnp.where(places == k, factors, jnp.where(places > k, a - factors * row, a))
        return (jnp.where(places[:, None] > k, below, a), order), pivot

    (factors, order), pivots = lax.scan(eliminate, (matrix, places), places)
    return factors, pivots, order


def cholesky(matrix: Array, **_: Any) -> Array:
    """From the lower triangle. As in JAX, all is NaN unless the matrix is positive definite."""
    places = jnp.arange(len(matrix), dtype=np.int32)

    def eliminate(rest: Array, k: Array) -> tuple[Array, Array]:
        column = _entry(rest, k, 1)
        column = jnp.where(places >= k, column / jnp.sqrt(_entry(column, k)), 0)
        return rest - column[:, None] * column, column

    root = lax.scan(eliminate, matrix, places)[1].T
    return jnp.where(root[-1, -1] > 0, root, jnp.nan)


def triangular_solve(
    a: Array,
    b: Array,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    unit_diagonal: bool,
    **_: Any,
) -> Array:
    if transpose_a == left_side:
        a, lower = a.T, not lower
    places = jnp.arange(len(a), dtype=np.int32)

    def substitute(rest: Array, k: Array) -> tuple[Array, Array]:
        column = _entry(a, k, 1)
        x = _entry(rest, k) if unit_diagonal else _entry(rest, k) / _entry(column, k)
        return rest - column[:, None] * x, x

    x = lax.scan(substitute, b if left_side else b.T, places, reverse=not lower)[1]
    return x if left_side else x.T
