"""Sorting one run's arrays by a network, whose comparisons do not depend on the values."""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_rows = partial(lax.dynamic_slice_in_dim, allow_negative_indices=False)


def sort(*arrays: Array, dimension: int, num_keys: int, is_stable: bool) -> list[Array]:
    """``lax.sort``. With several arrays, their positions break ties and make it stable."""
    arrays = tuple(jnp.moveaxis(x, dimension, 0) for x in arrays)
    n, places = len(arrays[0]), lax.broadcasted_iota(np.int32, arrays[0].shape, 0)
    keys = [_ordered(x) for x in arrays[:num_keys]] + [places] * (len(arrays) > 1)

    def twice(x: Array) -> Array:
        """So that any rotation of it is one slice."""
        return lax.optimization_barrier(lax.broadcast(x, (2,))).reshape(2 * n, *x.shape[1:])

    def exchange(keys: list[Array], stage: Any) -> tuple[list[Array], None]:
        def rotated(offset: Any) -> list[Array]:
            return [_rows(x, offset, n) for x in keys]

        def is_lower(i: Array) -> Array:
            return (i >= 0) & (i & mask == bit) & (i + distance < n)

        (mask, bit, distance), own = stage, [x[:n] for x in keys]
        lower, upper = is_lower(places), is_lower(places - distance)
        up, down = _in_order(own, rotated(distance))[0], _in_order(own, rotated(n - distance))[1]
        new = (jnp.where(lower, a, jnp.where(upper, b, x)) for a, b, x in zip(up, down, own))
        return list(map(twice, new)), None

    keys, _ = lax.scan(exchange, list(map(twice, keys)), _merge_exchange(n), unroll=2)
    if len(arrays) == 1:
        found = [_ordered(keys[0][:n], arrays[0].dtype)]
    else:
        found = [jnp.take_along_axis(x, keys[-1][:n], 0, mode="promise_in_bounds") for x in arrays]
    return [jnp.moveaxis(x, 0, dimension) for x in found]


def _ordered(x: Array, back_to: Any = None) -> Array:
    """Floats as integers in the same order, with NaN last and both zeros alike; and back."""
    if (back_to or x.dtype).kind != "f":
        return x
    integer = np.dtype(f"int{8 * x.dtype.itemsize}")
    bits = x if back_to else lax.bitcast_convert_type(x, integer)
    flipped = jnp.where(bits < 0, np.iinfo(integer).min - bits, bits)
    if back_to:
        return lax.bitcast_convert_type(flipped, back_to)
    return jnp.where(x != x, np.iinfo(integer).max, flipped)


def _in_order(a: list[Array], b: list[Array]) -> tuple[list[Array], list[Array]]:
    """The lesser and the greater of two lists of keys, entry by entry."""
    less = a[-1] < b[-1]
    for x, y in zip(a[-2::-1], b[-2::-1]):
        less = (x < y) | (x == y) & less
    pairs = list(zip(a, b))
    return [jnp.where(less, x, y) for x, y in pairs], [jnp.where(less, y, x) for x, y in pairs]


def _merge_exchange(n: int) -> tuple[np.ndarray, ...]:
    """Batcher's network (Knuth's algorithm 5.2.2M): a mask, a bit and a distance for each stage.

    A stage orders the entries ``i`` and ``i + distance`` wherever ``i & mask == bit``.
    """
    bits, stages = (n - 1).bit_length(), []
    for k in reversed(range(bits)):
        stages += [(2**k, 0, 2**k), *((2**k, 2**k, 2**q - 2**k) for q in range(bits - 1, k, -1))]
    return tuple(np.array(stages, np.int32).reshape(-1, 3).T)
