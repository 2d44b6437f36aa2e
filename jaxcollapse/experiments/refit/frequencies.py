"""A categorical fit, in which a symbol is extinct only if its frequency is truly 0."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcollapse.loop.workflows import blend
from jaxcollapse.xla.fusion import sums

_FOLD = 8


class Fit(NamedTuple):
    """A shortcut may have measured it already. Under ``subsample`` it has its examples."""

    frequencies: Array
    examples: Array | None = None
    metrics: tuple[Array, ...] = ()


def measure(frequencies: Array, truth: ArrayLike) -> tuple[Array, ...]:
    """Diversity, support and total variation, with symbols on the first axis."""
    gap = jnp.abs(frequencies - jnp.expand_dims(truth, range(1, frequencies.ndim)))
    terms: tuple[Array, ...] = frequencies * frequencies, (frequencies > 0).astype(float), gap
    # By stages: a long running sum drifts, and XLA's own staging does not vectorise.
    while len(terms[0]) > 1:
        padding = [(0, -len(terms[0]) % _FOLD)] + [(0, 0)] * (gap.ndim - 1)
        folded = (jnp.pad(x, padding).reshape(_FOLD, -1, *gap.shape[1:]) for x in terms)
        terms = sums(*folded)
    squares, support, distance = (x[0] for x in terms)
    return jnp.maximum(1 - squares, 0), support, distance / 2


def of_counts(counts: Array, n: int) -> Array:
    return jnp.where(counts == n, 1, counts.astype(float) * (1 / n))


def fold_in(frequencies: Array, counts: Array, n: int, gain: Array) -> Array:
    """Give a round's counts the weight ``gain``. What would underflow stays the least float."""
    alive = (frequencies > 0) & (gain < 1) | (counts > 0) & (gain > 0)
    blended = blend(frequencies, of_counts(counts, n), gain)
    return jnp.where(alive, jnp.maximum(blended, jnp.finfo(blended.dtype).tiny), 0)
