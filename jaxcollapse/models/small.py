"""Arithmetic on one run's small arrays, for which XLA's own is slow under ``vmap``."""

from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxcollapse.random.transforms import minus_log
from jaxcollapse.xla.selection import quantile

from . import matrices

__all__ = [
    "cholesky",
    "inner",
    "least",
    "log",
    "product",
    "quantile",
    "solve",
    "total",
    "whitening",
]

_FEW = 8


def solve(matrix: Any, vector: Any) -> Array:
    """``matrix^-1 vector``, for a symmetric positive definite matrix, by Cholesky's method.

    Up to 12 dimensions it is plain arithmetic, which vectorises over seeds.

    Args:
        matrix: Of shape ``(d, d)``. Only its lower triangle is read.
        vector: Of shape ``(d,)``.

    Example:
        >>> import jaxcollapse as jc, numpy as np
        >>> print(jc.models.solve(np.array([[2.0, 1], [1, 2]]), np.array([3.0, 3])).round(4))
        [1. 1.]
    """
    matrix, vector = jnp.asarray(matrix, float), jnp.asarray(vector, float)
    if vector.ndim != 1 or matrix.shape != 2 * vector.shape:
        raise ValueError(f"solve takes shapes (d, d) and (d,), got {matrix.shape}, {vector.shape}.")
    m = matrices.algebra(len(vector))
    root = m.cholesky(m.pack(matrix))
    return m.unpack(m.solve(root, m.solve(root, m.pack(vector)), transposed=True))


def cholesky(matrix: Array) -> Array:
    m = matrices.algebra(len(matrix))
    return m.unpack(m.cholesky(m.pack(matrix)))


def whitening(covariance: Array) -> tuple[Array, Array]:
    """The inverse of its Cholesky root, and the logarithm of that root's determinant."""
    m = matrices.algebra(len(covariance))
    root = m.cholesky(m.pack(covariance))
    inverse = m.unpack(m.solve(root, jnp.eye(m.d)))
    return inverse, jnp.log(m.unpack(m.diagonal(root))).sum()


def product(small: Array, columns: Array) -> Array:
    """``small @ columns``. For a few rows, as arithmetic that fuses with what follows."""
    if (d := small.shape[-1]) > _FEW:
        return small @ columns
    return total([small[..., j, None] * columns[..., j, None, :] for j in range(d)])


def inner(a: Array, b: Array) -> Array:
    """The inner product of each row of ``a`` with each row of ``b``."""
    if b.shape[-2] > _FEW:
        return a @ b.mT
    return jnp.sum(a[..., None, :] * b[..., None, :, :], -1)


def total(rows: Any) -> Array:
    """The sum over a first axis, which fuses likewise."""
    return reduce(jnp.add, rows) if len(rows) <= _FEW else jnp.sum(rows, 0)


@jax.custom_jvp
def log(x: Array) -> Array:
    """For ``x`` of at least 1e-37, where it is cheaper than XLA's."""
    return -minus_log(x)


log.defjvps(lambda tangent, _, x: tangent / x)


def least(rows: Array) -> Array:
    return reduce(jnp.minimum, rows) if len(rows) <= _FEW else rows.min(0)
