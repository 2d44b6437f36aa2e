"""Drawing examples from a finite domain: one by one, or as a tally when there are many."""

from functools import reduce
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcollapse.experiments.pac.protocol import Batch
from jaxcollapse.lanes import take
from jaxcollapse.parts import Part
from jaxcollapse.random import alias
from jaxcollapse.random.multinomial import multinomial
from jaxcollapse.random.rng import Rng

_FEWEST_TALLIED, _MOST_LISTED = 129, 2**14


class Domain(Part):
    """Points with their masses and true labels.

    Attributes:
        labels: The true ones.
        table: An alias table to list examples from, or the masses for a tally.
    """

    labels: np.ndarray
    table: np.ndarray

    @classmethod
    def build(cls, masses: np.ndarray, labels: np.ndarray, n: int, listed: bool = False) -> Self:
        """``listed`` avoids a tally where possible, for a variant that changes single examples."""
        if n < _MOST_LISTED and (listed or n < max(_FEWEST_TALLIED, 8 * len(masses))):
            return cls(labels, alias.table(alias.padded(masses)))
        return cls(labels, masses)

    @property
    def listed(self) -> bool:
        return self.table.dtype == np.uint32

    def sample(self, n: int, cuts: tuple[Array, ...], rng: Rng) -> Batch:
        if self.listed:
            x = draw(self.table, 0, len(self.table), rng.bits(n))
            return Batch(x, _look_up(self.labels, x), 1, np.arange(n, dtype=np.int32))
        edges, points = jnp.array([0, *cuts, n], np.int32), len(self.labels)
        keys, masses = rng.bits((len(cuts) + 1, 2)), jnp.asarray(self.table)
        counts = jax.vmap(multinomial, (0, 0, None))(keys, jnp.diff(edges), masses).ravel()
        x = jnp.tile(jnp.arange(points, dtype=np.int32), len(keys))
        return Batch(x, take(self.labels, x), counts, edges[:-1].repeat(points))


def draw(tables: np.ndarray, which: Array | int, size: int, words: Array) -> Array:
    """A point for each word, from one of several alias tables that lie end to end."""
    return alias.outcome(words, _look_up(tables, which * size + alias.column(words, size)), size)


def _look_up(table: np.ndarray, index: Array) -> Array:
    """Choosing among a few entries vectorises, and reading them does not."""
    if len(table) > 8:
        return take(table, index)
    return reduce(
        lambda found, i: jnp.where(index == i, table[i], found), range(len(table)), table[0]
    )
