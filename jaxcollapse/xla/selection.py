"""Weighted order statistics without sorting, which XLA does slowly on a CPU.

Floats are ordered as their bit patterns are, once the negative ones are flipped. So the value at a
rank can be found one bit at a time, each bit by one comparison with all the values.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_UNITS = 2.0**29


def whole_weights(weights: Array) -> Array:
    """Weights as integers, whose sums are exact. Equal ones stay equal, and only 0 becomes 0."""
    whole = jnp.rint(weights * (_UNITS / weights.sum())).astype(np.int32)
    return jnp.maximum(whole, weights > 0)


def select(values: Array, counts: Array, rank: Any) -> Array:
    """The value with ``rank`` others before it, where each value is repeated ``counts`` times."""
    bits = 8 * values.dtype.itemsize
    integer = np.dtype(f"int{bits}")
    lowest = np.iinfo(integer).min

    def flipped(x: Array) -> Array:
        return jnp.where(x < 0, lowest - x, x)

    keys = flipped(lax.bitcast_convert_type(lax.stop_gradient(values), integer))

    def one_bit(i: Array, found: Array) -> Array:
        trial = found + (jnp.ones((), integer) << (bits - 1 - i).astype(integer))
        before = jnp.where(keys < trial, counts, 0).sum(dtype=np.int32)
        return jnp.where(before <= rank, trial, found)

    found = lax.fori_loop(np.int32(0), np.int32(bits), one_bit, jnp.asarray(lowest, integer))
    return jnp.where(keys <= found, values, -jnp.inf).max()  # It has the value's derivative.


def quantile(values: Any, weights: Any, level: Any) -> Array:
    """The least value at which the weighted distribution function reaches ``level``.

    Where the function is flat at that level, it is the midpoint of the flat stretch, so that equal
    weights and the level 0.5 give the usual median. It is several times as fast as ``jnp.median``.

    Args:
        values: A vector.
        weights: One for each value, with a positive sum. Values of weight 0 are ignored.
        level: A number from 0 to 1.

    Example:
        >>> import jaxcollapse as jc, numpy as np
        >>> float(jc.models.quantile(np.array([4.0, 1, 2, 9]), np.array([1.0, 1, 1, 0]), 0.5))
        2.0
    """
    values, counts = jnp.asarray(values, float), whole_weights(jnp.asarray(weights, float))
    total = counts.sum(dtype=np.int32)
    # A level such as 0.1 is met only to rounding, of itself and of the weights.
    target, slack = (level * total.astype(float)).astype(np.int32), total >> 22
    low = select(values, counts, jnp.clip(target - slack - 1, 0, total - 1))
    reached = jnp.where(values <= low, counts, 0).sum(dtype=np.int32)
    above = jnp.where((values > low) & (counts > 0), values, jnp.inf).min()
    return jnp.where((reached > target + slack) | (reached == total), low, low / 2 + above / 2)
