"""A categorical fit, in which a symbol is extinct only if its frequency is truly 0."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from .workflows import blend


class Fit(NamedTuple):
    """``examples`` are those that were counted, under ``subsample``."""

    frequencies: Array
    examples: Array | None = None


def of_counts(counts: Array, n: int) -> Array:
    return jnp.where(counts == n, 1, counts.astype(float) * (1 / n))


def fold_in(frequencies: Array, counts: Array, n: int, gain: Array) -> Array:
    """Give a round's counts the weight ``gain``. What would underflow stays the least float."""
    alive = (frequencies > 0) & (gain < 1) | (counts > 0) & (gain > 0)
    blended = blend(frequencies, of_counts(counts, n), gain)
    return jnp.where(alive, jnp.maximum(blended, jnp.finfo(blended.dtype).tiny), 0)
