"""Theorem 5's problem: thresholds of either orientation on the points -1, 0 and +1.

A model is three bits, its labels at -1, 0 and +1 from the highest bit down. A threshold labels
``x`` positive if ``x > theta``, and lies midway between two seen points, or at an infinity.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from .. import checks
from ..parts import Named, derived
from ..random.rng import Rng

TRUTH = 0b011
WRONG_AT_ZERO = 0b001
MINUS, ZERO, PLUS = POINTS = 0b100, 0b010, 0b001

# By rising threshold. In a tie the positive orientation comes before the negative one.
_POSITIVE, _NEGATIVE = (0b111, 0b011, 0b001, 0b000), (0b100, 0b110)

_MOST_LISTED = 128  # Larger batches are drawn as counts.
_LARGEST_MARGIN = 2**28


class Evidence(NamedTuple):
    """All that empirical risk depends on, for the points -1, 0 and +1."""

    seen: Array  # As bits.
    margins: tuple[Array, ...]  # Positive labels minus negative ones.

    def add(self, batch: "Evidence") -> "Evidence":
        # A margin as large as the limit never changes sign again, and must not overflow.
        margins = (a + b for a, b in zip(self.margins, batch.margins))
        clipped = (jnp.clip(margin, -_LARGEST_MARGIN, _LARGEST_MARGIN) for margin in margins)
        return Evidence(self.seen | batch.seen, tuple(clipped))


class ThreePoint(Named):
    """The point 0 is rare, and -1 and +1 share the rest. The true labels are (-, +, +).

    Attributes:
        mass: The probability of the point 0. By default ``1 / n``.
    """

    name = "three-point"
    mass: float | None = None
    rare: np.ndarray = derived()  # An array, so that cells that run together share it.

    def check(self) -> None:
        if self.mass is not None:
            checks.number("mass", self.mass, 1e-9, 0.999)

    def prepare(self, n: int) -> Self:
        return self.replace(rare=np.array(self.mass or 1 / n))

    def sample(self, n: int, alpha: Array | None, model: Array | int, rng: Rng) -> Evidence:
        """``n`` examples, each labelled by ``model`` with probability ``alpha``, if given."""
        draw = self._list if n <= _MOST_LISTED else self._count
        seen, margins = jnp.int32(0), []
        for point, count, synthetic in zip(POINTS, *draw(n, alpha, rng)):
            seen |= jnp.where(count > 0, point, 0)
            margins.append(
                (count - synthetic) * sign(TRUTH, point) + synthetic * sign(model, point)
            )
        return Evidence(seen, tuple(margins))

    def _list(self, n: int, alpha: Array | None, rng: Rng) -> tuple[list[Array], list[Array]]:
        """The examples at each point, and the synthetic ones among them, drawn one by one."""
        u = rng.uniform(n)
        # One byte of the sum counts each point.
        tally = jnp.where(u < self.rare, 1 << 8, jnp.where(2 * u < 1 + self.rare, 1, 1 << 16))
        synthetic = 0 if alpha is None else jnp.where(rng.bernoulli(alpha, n), tally, 0).sum()
        sums = jnp.int32(tally.sum()), jnp.int32(synthetic)
        counts, synthetics = ([total >> shift & 255 for shift in (0, 8, 16)] for total in sums)
        return counts, synthetics

    def _count(self, n: int, alpha: Array | None, rng: Rng) -> tuple[list[Array], list[Array]]:
        """The same numbers, as binomials."""
        zero = rng.binomial(n, self.rare)
        plus = rng.binomial(n - zero, 0.5)
        counts = [n - zero - plus, zero, plus]
        every = jnp.stack(counts)
        return counts, list(0 * every if alpha is None else rng.binomial(every, alpha))

    def fit(self, evidence: Evidence, ties: str, rng: Rng) -> Array:
        """A model with the fewest errors on the evidence."""
        order = -1 if ties == "highest" else 1
        models = _POSITIVE[::order] + _NEGATIVE[::order]
        scores = [_score(model, evidence) for model in models]
        best = jnp.int32(-(2**31))
        for score in scores:
            best = jnp.maximum(best, score)
        tied = [score == best for score in scores]
        skip = jnp.int32(rng.uniform() * sum(tied)) if ties == "random" else jnp.int32(0)
        chosen = jnp.int32(0)
        for model, candidate in zip(models, tied):
            chosen = jnp.where(candidate & (skip >= 0), model, chosen)
            skip -= candidate
        return chosen

    def loss(self, model: Array) -> Array:
        common = (1 - self.rare) / 2
        masses = zip(POINTS, (common, self.rare, common))
        return sum(
            (jnp.where((model ^ TRUTH) & point, mass, 0) for point, mass in masses), 0 * common
        )


def sign(model: Array | int, point: int) -> Array:
    return jnp.where(model & point, 1, -1)


def _score(model: int, evidence: Evidence) -> Array:
    """Right labels minus wrong ones; the least possible if no threshold gives ``model``."""
    minus, zero, plus = (evidence.seen & point > 0 for point in POINTS)
    if model in (0b011, 0b100):
        available = minus & zero
    elif model in (0b001, 0b110):
        available = plus & (zero | minus)  # Midway between -1 and +1 is 0, which is not above it.
    else:
        available = jnp.bool(True)
    score = sum(m if model & point else -m for point, m in zip(POINTS, evidence.margins))
    return jnp.where(available, score, -(2**31))
