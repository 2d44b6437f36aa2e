"""The natural examples in a pool whose examples each have their own origin."""

from typing import Any, Self

import numpy as np
from jax import Array

from jaxcollapse.parts import Part, PerCell, derived, with_arguments
from jaxcollapse.random import alias
from jaxcollapse.random.rng import Rng

from .contamination import Contamination, is_traced

_PADDED_SIZES = 256, alias.MAX_SIZE  # The first holds the table for any n up to 1,024.


class Origins(Part):
    """Binomial counts among ``n`` examples: from a table, if the fraction never changes."""

    n: int
    first: float = 0.0  # The count that the table's outcome 0 stands for.
    size: int = 0  # Of the table, without any padding.
    table: Any = derived()

    @classmethod
    def build(cls, n: int, contamination: Contamination) -> Self:
        changes = contamination.schedule or is_traced(contamination.complement)
        if changes or alias.binomial_size(n) > alias.MAX_SIZE:
            return cls(n)
        table, first = alias.binomial_table(n, contamination.complement)
        return cls(n, first, len(table)).replace(table=PerCell(table))

    def for_traced_n(self) -> Self:
        """With ``n`` as an argument of the kernel, and a table whose shape seldom depends on it."""
        traced = with_arguments(self, "n", "size")
        if self.table is None:
            return traced
        padded = np.zeros(next(size for size in _PADDED_SIZES if size >= self.size), np.uint32)
        padded[: self.size] = self.table.array
        return traced.replace(table=PerCell(padded))

    def natural(self, expected: Array, rng: Rng) -> Array:
        """The natural share of one pool."""
        return self.draw(expected, rng) / self.n

    def draw(self, expected: Array, rng: Rng) -> Array:
        """How many examples of one pool are natural, as a float."""
        if self.table is None:
            return rng.binomial(self.n, expected.clip(0, 1)).astype(float)
        word = rng.bits()
        return self.count(word, self.table[alias.column(word, self.size)])

    def count(self, word: Array, entry: Array) -> Array:
        """How many are natural, from a word and the table's entry for it."""
        return alias.outcome(word, entry, self.size).astype(float) + self.first
