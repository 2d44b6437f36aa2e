"""A finite class as a table. A model is the index of a row."""

from functools import reduce
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.experiments.pac.protocol import Batch, Space
from jaxcollapse.lanes import anywhere, take
from jaxcollapse.random.rng import Rng
from jaxcollapse.xla.fusion import cond_in_place, fuse

OUT = 2**30
"""The errors of a hypothesis that is ruled out."""

FAR_BEHIND = 2**29  # More errors than the best hypothesis has are counted up to here.
_ROWS_TOGETHER = 16
_ZEROS, _ONES = -3, -2


class Counts(NamedTuple):
    """For each hypothesis: a bit if a certain label refutes it, and its errors beyond the least."""

    refuted: Array | None
    errors: Array | None


class Table(Space):
    """``size`` hypotheses, padded to a multiple of 32.

    Attributes:
        wrong: Row ``2x + y`` marks the hypotheses that do not label ``x`` as ``y``. The last row
            marks none.
        refutes: The same, 32 to a word.
        long: Whether a run has so many examples that plain counts of errors could overflow.
    """

    coin: ClassVar[int] = -1

    size: int
    wrong: np.ndarray
    refutes: np.ndarray
    long: bool = False

    @classmethod
    def build(cls, hypotheses: np.ndarray, ties: str) -> Self:
        size, points = hypotheses.shape
        wrong = np.zeros((2 * points + 1, size + -size % 32), np.uint8)
        wrong[:-1:2, :size], wrong[1::2, :size] = hypotheses.T, ~hypotheses.T
        return cls(ties, size, wrong, np.packbits(wrong, 1, "little").view("<u4"))

    def constant(self, label: Any) -> Array:
        return jnp.where(label, jnp.int32(_ONES), _ZEROS)

    def predict(self, model: Array, x: Array) -> Array:
        entry = 2 * x * self.wrong.shape[1] + jnp.clip(model, 0, self.size - 1).astype(np.int32)
        return jnp.where(model < 0, model == _ONES, take(self.wrong.ravel(), entry) > 0)

    def evidence(self, counted: bool = True, certain: bool = True) -> Counts:
        return Counts(
            jnp.zeros(self.refutes.shape[1], np.uint32) if certain else None,
            jnp.zeros(self.wrong.shape[1], np.int32) if counted else None,
        )

    def add(self, evidence: Any, batch: Batch, counted: Any = True, certain: Any = False) -> Counts:
        refuted, errors = evidence

        def rows(wanted: Any) -> Array:
            return jnp.where(wanted, 2 * batch.x + batch.y, len(self.wrong) - 1)

        if refuted is not None and certain is not False:
            bits = take(self.refutes, rows(certain & (batch.count > 0)))
            refuted |= lax.reduce(bits, np.uint32(0), lax.bitwise_or, [0])

        def count(errors: Array) -> Array:
            if isinstance(batch.count, int):
                errors += sum_rows(self.wrong, rows(counted))
            else:
                errors += (take(self.wrong, rows(counted)) * batch.count[:, None]).sum(0, np.int32)
            if not self.long:
                return errors
            return jnp.minimum(errors - self._ranked(Counts(refuted, errors)).min(), FAR_BEHIND)

        if errors is not None and counted is True:
            errors = count(errors)
        elif errors is not None and counted is not False:
            errors = cond_in_place(anywhere(jnp.any(counted)), count, errors)
        return Counts(refuted, errors)

    def fit(self, evidence: Any, rng: Rng) -> Array:
        return self.best(self._ranked(evidence), rng)

    def contradicted(self, evidence: Any) -> Array:
        return least(self._ranked(evidence._replace(errors=None))) == OUT

    def best(self, errors: Array, rng: Rng) -> Array:
        """The index of the least entry, by the rule for ties."""
        tied, index = errors == least(errors), jnp.arange(len(errors), dtype=np.int32)
        tied &= index < self.size
        if self.ties == "highest":
            return -least(jnp.where(tied, -index, 0))
        if self.ties == "random":
            ranks = jnp.cumsum(tied, dtype=np.int32)
            tied &= ranks > jnp.minimum(rng.uniform() * ranks[-1], ranks[-1] - 1)
        return least(jnp.where(tied, index, OUT))

    def faults(self, model: Array) -> dict[str, Array]:
        message = f"The learner gave a model that is not an index from 0 to {self.size - 1}."
        return {message: (model < _ZEROS) | (model >= self.size) | (model % 1 != 0)}

    def _ranked(self, evidence: Counts) -> Array:
        out = jnp.arange(self.wrong.shape[1]) >= self.size
        if evidence.refuted is not None:
            out |= (evidence.refuted[:, None] >> jnp.arange(32, dtype=np.uint32) & 1).ravel() > 0
        return jnp.where(out, jnp.int32(OUT), 0 if evidence.errors is None else evidence.errors)


def sum_rows(table: np.ndarray, rows: Array) -> Array:
    """Of a table of bits whose last row is empty. Only a short sum of rows stays vectorised."""
    groups = -(-len(rows) // _ROWS_TOGETHER)
    rows = jnp.pad(rows, (0, -len(rows) % groups), constant_values=len(table) - 1)
    rows = rows.reshape(groups, -1) if groups > 1 else fuse(rows)[0][None]

    def add_group(i: Array | int, total: Array) -> Array:
        return total + reduce(jnp.add, (take(table, row) for row in rows[i]))

    total = jnp.zeros(table.shape[1], np.uint8 if rows.size < 256 else np.int16)
    return lax.fori_loop(0, groups, add_group, total).astype(np.int32)


def least(values: Array) -> Array:
    """The minimum of a multiple of 32 values, taken so that most of it vectorises."""
    return fuse(values.reshape(-1, 16).min(0))[0].min()
