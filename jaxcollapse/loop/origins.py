"""The natural examples in a pool whose examples each have their own origin."""

from typing import Any, Self

from jax import Array

from jaxcollapse.parts import Part, PerCell, derived
from jaxcollapse.random import alias
from jaxcollapse.random.rng import Rng

from .contamination import Contamination, is_traced


class Origins(Part):
    """Binomial counts among ``n`` examples: from a table, if the fraction never changes."""

    n: int
    first: float = 0.0  # The count that the table's outcome 0 stands for.
    table: Any = derived()

    @classmethod
    def build(cls, n: int, contamination: Contamination) -> Self:
        changes = contamination.schedule or is_traced(contamination.complement)
        if changes or alias.binomial_size(n) > alias.MAX_SIZE:
            return cls(n)
        table, first = alias.binomial_table(n, contamination.complement)
        return cls(n, first).replace(table=PerCell(table))

    def natural(self, expected: Array, rng: Rng) -> Array:
        """The natural share of one pool."""
        return self.draw(expected, rng) / self.n

    def draw(self, expected: Array, rng: Rng) -> Array:
        """How many examples of one pool are natural, as a float."""
        if self.table is None:
            return rng.binomial(self.n, expected.clip(0, 1)).astype(float)
        word = rng.bits()
        return self.count(word, self.table[alias.column(word, self.table.shape[-1])])

    def count(self, word: Array, entry: Array) -> Array:
        """How many are natural, from a word and the table's entry for it."""
        size = self.table.shape[-1]
        count = alias.outcome(word, entry, size).astype(float)
        return count if self.n < size else count + self.first
