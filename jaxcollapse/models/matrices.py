"""Vectors, and lower-triangular or symmetric matrices, for one run.

Small ones are tuples of scalars, so that every operation vectorises over seeds and skips the
zeros. Large ones are arrays. ``jax.tree.map`` does elementwise arithmetic on either.
"""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jaxcollapse.random.chisquare import chisquare, quantile, words_for
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.fusion import inverse_root, materialise
from jaxcollapse.xla.lapack import one_at_a_time

MAX_DIMENSION = 300
_PASS = 14  # Entries computed together. More read too many arrays at once, and are slower.
MOST_UNROLLED = 12  # Compiling takes time in proportion to the cube.


def square_root(x: Any) -> Any:
    return x * inverse_root(x) if isinstance(x, Array) else math.sqrt(x)


def scaled(factor: Any, x: Any) -> Any:
    return jax.tree.map(lambda entry: factor * entry, x)


def added(*terms: Any) -> Any:
    return jax.tree.map(lambda *entries: _total(entries), *terms)


def _total(terms: Iterable[Any]) -> Any:
    return reduce(operator.add, terms)


def _scalars(draw: Callable[..., Array], count: int) -> tuple[Array, ...]:
    """XLA copies a draw that has an axis of length 1."""
    return tuple(draw(count)) if count > 1 else tuple(draw() for _ in range(count))


@dataclass(frozen=True)
class Dense:
    """The operations, on arrays. ``root`` is always lower-triangular."""

    d: int

    @property
    def slack(self) -> float:
        """The share of each correlation that ``cholesky`` drops: just above the rounding in it.

        A singular matrix then factors stably, and its diagonal stays as it is.
        """
        return 2 * math.sqrt(self.d) * float(jnp.finfo(jnp.result_type(float)).eps)

    def pack(self, array: Array) -> Any:
        """A vector, or the lower triangle of a matrix, in this form."""
        return array

    def unpack(self, x: Any) -> Array:
        return x

    def materialise(self, x: Any) -> Any:
        """The same entries, computed in one pass."""
        return x

    def normal(self, rng: Rng) -> Any:
        return rng.normal(self.d)

    def wishart_root(self, df: Any, rng: Rng, many: bool = False) -> Any:
        """A root of the scatter of ``df`` standard normal vectors (Bartlett), singular or not.

        ``many`` vouches that a traced ``df`` is at least ``d + 7``, which makes it quicker.
        """
        normals, left = rng.normal((self.d, self.d)), df - np.arange(self.d)
        below = jnp.where(left > 0, jnp.tril(normals, -1), 0)
        if many:
            return below + jnp.diag(jnp.sqrt(quantile(left, rng.normal(self.d))))
        return below + jnp.diag(jnp.sqrt(rng.chisquare(left, whole=True)))

    def inner(self, u: Any, v: Any) -> Array:
        return jnp.sum(u * v)

    def combine(self, v: Any, rows: Array) -> Array:
        """The sum of an array's rows, weighted by ``v``."""
        return jnp.dot(v, rows)

    def outer(self, v: Any) -> Any:
        return v[:, None] * v

    def apply(self, root: Any, v: Any, transposed: bool = False) -> Any:
        return jnp.dot(v, root) if transposed else jnp.dot(root, v)

    def solve(self, root: Any, v: Any, transposed: bool = False) -> Any:
        return one_at_a_time(partial(solve_triangular, trans=int(transposed), lower=True))(root, v)

    def product(self, root: Any, other: Any) -> Any:
        return jnp.dot(root, other)

    def square(self, root: Any) -> Any:
        """``root root^T``."""
        return jnp.dot(root, root.T)

    def diagonal(self, matrix: Any) -> Any:
        return jnp.diagonal(matrix)

    def square_diagonal(self, root: Any) -> Any:
        return jnp.sum(root * root, 1)

    def cholesky(self, matrix: Any) -> Any:
        tiny = jnp.finfo(matrix.dtype).tiny
        eased = jnp.where(np.eye(self.d, dtype=bool), matrix + tiny, matrix * (1 - self.slack))
        return one_at_a_time(partial(lax.linalg.cholesky, symmetrize_input=False))(eased)


class Unrolled(Dense):
    """The same on tuples of scalars. A matrix has one for each row, up to the diagonal."""

    def _lower(self, entry: Callable[[int, int], Any]) -> Any:
        return tuple(tuple(entry(i, j) for j in range(i + 1)) for i in range(self.d))

    def pack(self, array: Array) -> Any:
        return tuple(array) if array.ndim == 1 else self._lower(lambda i, j: array[i, j])

    def unpack(self, x: Any) -> Array:
        if not isinstance(x[0], tuple):
            return jnp.stack(x)
        return jnp.stack([jnp.stack([*row, *[0 * row[0]] * (self.d - len(row))]) for row in x])

    def materialise(self, x: Any) -> Any:
        entries, layout = jax.tree.flatten(x)
        passes = -(-len(entries) // _PASS)
        size = -(-len(entries) // passes)
        groups = (entries[i : i + size] for i in range(0, len(entries), size))
        return jax.tree.unflatten(layout, [x for group in groups for x in materialise(*group)])

    def normal(self, rng: Rng) -> Any:
        return _scalars(rng.normal, self.d)

    def wishart_root(self, df: Any, rng: Rng, many: bool = False) -> Any:
        normals = iter(_scalars(rng.normal, self.d * (self.d + 1) // 2))
        counts = [0 if many else words_for(df - j) for j in range(self.d)]
        words = iter(_scalars(rng.bits, sum(counts)))

        def square(j: int) -> Array:
            if many:
                return quantile(df - j, next(normals))
            return chisquare(df - j, next(normals), [next(words) for _ in range(counts[j])])

        lengths = self.materialise([square_root(square(j)) for j in range(self.d)])
        kept = [many or df > j for j in range(self.d)]
        return self._lower(
            lambda i, j: lengths[j] if i == j else jnp.where(kept[j], next(normals), 0)
        )

    def inner(self, u: Any, v: Any) -> Array:
        return _total(a * b for a, b in zip(u, v))

    def combine(self, v: Any, rows: Array) -> Array:
        return self.inner(v, rows)

    def outer(self, v: Any) -> Any:
        return self._lower(lambda i, j: v[i] * v[j])

    def apply(self, root: Any, v: Any, transposed: bool = False) -> Any:
        if transposed:
            return tuple(self.inner([row[j] for row in root[j:]], v[j:]) for j in range(self.d))
        return tuple(self.inner(row, v) for row in root)

    def solve(self, root: Any, v: Any, transposed: bool = False) -> Any:
        inverses = self.materialise([1 / x for x in self.diagonal(root)])
        found: dict[int, Array] = {}
        for i in range(self.d)[:: -1 if transposed else 1]:
            known = (root[max(i, k)][min(i, k)] * x for k, x in found.items())
            found[i] = reduce(operator.sub, known, v[i]) * inverses[i]
        return self.materialise(tuple(found[i] for i in range(self.d)))

    def product(self, root: Any, other: Any) -> Any:
        return self._lower(lambda i, j: _total(root[i][k] * other[k][j] for k in range(j, i + 1)))

    def square(self, root: Any) -> Any:
        return self._lower(lambda i, j: self.inner(root[i], root[j]))

    def diagonal(self, matrix: Any) -> Any:
        return tuple(row[-1] for row in matrix)

    def square_diagonal(self, root: Any) -> Any:
        return tuple(self.inner(row, row) for row in root)

    def cholesky(self, matrix: Any) -> Any:
        if self.d == 1:
            return ((square_root(matrix[0][0]),),)
        rows: list[list[Array]] = [[] for _ in matrix]
        for j in range(self.d):
            floor = matrix[j][j] * (self.slack / 2) + jnp.finfo(matrix[j][j].dtype).tiny
            rest = [
                reduce(
                    operator.sub,
                    map(operator.mul, rows[i], rows[j]),
                    matrix[i][j] * (1 - self.slack) if i > j else matrix[j][j],
                )
                for i in range(j, self.d)
            ]
            rest[0] = jnp.maximum(rest[0], floor)
            inverse = inverse_root(rest[0])
            for row, entry in zip(rows[j:], materialise(*(x * inverse for x in rest))):
                row.append(entry)
        return tuple(map(tuple, rows))


def algebra(d: int) -> Dense:
    return Unrolled(d) if d <= MOST_UNROLLED else Dense(d)
