"""A categorical fit, in which a symbol is extinct only if its frequency is truly 0."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcollapse.loop.workflows import blend
from jaxcollapse.xla.fusion import reduce_axis

_DOMINANT = 0.75  # At most one frequency is above it, whatever the rounding.


def measure(frequencies: Array, truth: ArrayLike, with_unseen: bool) -> dict[str, Array]:
    """The categorical model's metrics, with symbols on the first axis."""
    truth = jnp.expand_dims(truth, range(1, frequencies.ndim))
    minor = jnp.where(frequencies < _DOMINANT, frequencies, 0)
    terms = [minor, minor * minor, (frequencies > 0).astype(float), jnp.abs(frequencies - truth)]
    terms += [jnp.where(frequencies > 0, 0, truth)] * with_unseen
    rest, squares, support, distance, *unseen = map(reduce_axis, terms)
    # A dominant frequency is 1 - rest, and 1 - (1 - rest)^2 needs no cancellation.
    diversity = jnp.maximum(rest * (2 - rest) - squares, 0)
    found = {"diversity": diversity, "support": support, "total_variation": distance / 2}
    return found | dict(zip(["unseen"], unseen))


def of_counts(counts: Array, n: ArrayLike) -> Array:
    return jnp.where(counts == n, 1, counts.astype(float) * (1 / n))


def fold_in(old: Array, new: Array, gain: Array) -> Array:
    """Give new frequencies the weight ``gain``. What would underflow stays the least float."""
    alive = (old > 0) & (gain < 1) | (new > 0) & (gain > 0)
    blended = blend(old, new, gain)
    return jnp.where(alive, jnp.maximum(blended, jnp.finfo(blended.dtype).tiny), 0)
