"""Drawing examples from a finite domain: one by one, or as a tally when there are many."""

import math
from functools import reduce
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..lanes import take
from ..parts import Part
from ..random import alias
from ..random.binomial import binomial
from ..random.rng import Rng
from .protocol import Batch

_FEWEST_TALLIED, _MOST_LISTED = 129, 2**14


class Domain(Part):
    """Points with their masses and true labels.

    Attributes:
        labels: The true ones.
        table: For listing: an alias table. For a tally: at each level of a binary tree over the
            points, each node's share for its first child; or minus that for the second, if smaller.
    """

    labels: np.ndarray
    table: np.ndarray

    @classmethod
    def build(cls, masses: np.ndarray, labels: np.ndarray, n: int) -> Self:
        masses = padded(masses)
        if n < min(max(_FEWEST_TALLIED, 8 * len(masses)), _MOST_LISTED):
            return cls(labels, alias.table(masses))
        shares = np.zeros((int(math.log2(len(masses))), len(masses) // 2))
        for level, row in enumerate(shares):
            first, second = masses.reshape(2**level, 2, -1).sum(2).T
            total = np.maximum(first + second, 1e-300)
            row[: 2**level] = np.where(first <= second, first / total, -second / total)
        return cls(labels, shares)

    @property
    def listed(self) -> bool:
        return self.table.ndim == 1

    def sample(self, n: int, cuts: tuple[Array, ...], rng: Rng) -> Batch:
        if self.listed:
            x = draw(self.table, 0, len(self.table), rng.bits(n))
            return Batch(x, _look_up(self.labels, x), 1, np.arange(n, dtype=np.int32))
        edges, points = jnp.array([0, *cuts, n], np.int32), len(self.labels)
        keys = rng.bits((len(self.table), 2))

        def split(level: Array, counts: Array) -> Array:
            share, counts = take(self.table, level), counts[:, : counts.shape[1] // 2]
            fewer = binomial(keys[level], counts, jnp.abs(share))
            first = jnp.where(jnp.signbit(share), counts - fewer, fewer)
            return jnp.stack([first, counts - first], -1).reshape(len(counts), -1)

        counts = jnp.pad(jnp.diff(edges)[:, None], ((0, 0), (0, 2 * self.table.shape[1] - 1)))
        counts = lax.fori_loop(0, len(self.table), split, counts)[:, :points]
        x = np.tile(np.arange(points, dtype=np.int32), len(counts))
        return Batch(
            jnp.asarray(x), take(self.labels, x), counts.ravel(), edges[:-1].repeat(points)
        )


def padded(masses: np.ndarray) -> np.ndarray:
    """With zeros up to a power of two, along the last axis."""
    missing = (1 << max(masses.shape[-1] - 1, 1).bit_length()) - masses.shape[-1]
    return np.pad(masses, [*[(0, 0)] * (masses.ndim - 1), (0, missing)])


def draw(tables: np.ndarray, which: Array | int, size: int, words: Array) -> Array:
    """A point for each word, from one of several alias tables that lie end to end."""
    return alias.outcome(words, _look_up(tables, which * size + alias.column(words, size)), size)


def _look_up(table: np.ndarray, index: Array) -> Array:
    """Choosing among a few entries vectorises, and reading them does not."""
    if len(table) > 8:
        return take(table, index)
    return reduce(lambda found, i: jnp.where(index == i, table[i], found), range(len(table)), table[0])
