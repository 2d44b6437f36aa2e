"""Operations that XLA does one run at a time, rewritten as arithmetic that every lane shares.

Each function here is for one run, and the interpreter batches it like any other code.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import jaxpr_as_fun
from jax.extend.random import threefry_prng_impl

from jaxcollapse.xla.fusion import fuse

LARGEST_MATRIX = 16
"""Larger ones are factorised sooner by LAPACK."""

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def rewrite(name: str, inputs: Sequence[Any], params: dict[str, Any]) -> Callable | None:
    """A function that stands for a primitive on inputs of these types, if there is one."""
    if name == "custom_linear_solve":
        return partial(_linear_solve, **params)
    if name == "random_bits" and inputs[0].shape == () and str(inputs[0].dtype) == "key<fry>":
        bits = params["bit_width"], params["shape"]
        single = params.get("num_streams", 1) == 1
        return (
            (lambda key: threefry_prng_impl.random_bits(jax.random.key_data(key), *bits))
            if single
            else None
        )
    function = _FOR_ARRAYS.get(name) or _FOR_MATRICES.get(name)
    if not function or not all(x.size and x.dtype in _NUMBERS for x in inputs):
        return None
    shape = inputs[0].shape
    if name in _FOR_MATRICES and not (len(shape) == 2 and shape[0] == shape[1] <= LARGEST_MATRIX):
        return None
    return partial(function, **params)


_NUMBERS = tuple(map(np.dtype, ("bool", "int32", "uint32", "int64", "float32", "float64")))


def _dot(
    a: Array, b: Array, *, dimension_numbers: Any, preferred_element_type: Any, **_: Any
) -> Array:
    (summed_a, summed_b), (batch_a, batch_b) = dimension_numbers
    free_a = [i for i in range(a.ndim) if i not in (*summed_a, *batch_a)]
    free_b = [i for i in range(b.ndim) if i not in (*summed_b, *batch_b)]
    dtype, first = preferred_element_type or jnp.result_type(a, b), len(summed_a) + len(batch_a)
    a = a.transpose(*summed_a, *batch_a, *free_a).astype(dtype)
    b = b.transpose(*summed_b, *batch_b, *free_b).astype(dtype)
    terms = lax.expand_dims(a, range(a.ndim, a.ndim + len(free_b))) * lax.expand_dims(
        b, range(first, a.ndim)
    )
    return terms.sum(tuple(range(len(summed_a))), dtype)


def _arg_extreme(extreme: Callable, x: Array, *, axes: tuple[int], index_dtype: Any) -> Array:
    """The first position of the extreme, or of a NaN."""
    found = (x == extreme(x, axes, keepdims=True)) | (x != x)
    places = lax.broadcasted_iota(np.int32, x.shape, *axes)
    return jnp.where(found, places, x.shape[axes[0]]).min(axes).astype(index_dtype)


def _sort(*arrays: Array, dimension: int, num_keys: int, is_stable: bool) -> list[Array]:
    """By a sorting network. With several arrays, their positions break ties and make it stable."""
    arrays = tuple(jnp.moveaxis(x, dimension, 0) for x in arrays)
    places = lax.broadcasted_iota(np.int32, arrays[0].shape, 0)
    keys = [_ordered(x) for x in arrays[:num_keys]] + [places] * (len(arrays) > 1)

    def exchange(keys: list[Array], partners: Array) -> tuple[list[Array], None]:
        others = [
            x.at[partners].get(mode="promise_in_bounds", wrap_negative_indices=False) for x in keys
        ]
        larger = keys[-1] > others[-1]
        for own, other in zip(keys[-2::-1], others[-2::-1]):
            larger = (own > other) | (own == other) & larger
        swap = larger == (lax.broadcast_in_dim(partners, places.shape, [0]) > places)
        return [jnp.where(swap, other, own) for own, other in zip(keys, others)], None

    keys = lax.scan(exchange, keys, _merge_exchange(len(places)), unroll=2)[0]
    if len(arrays) == 1:
        found = [_ordered(keys[0], arrays[0].dtype)]
    else:
        found = [jnp.take_along_axis(x, keys[-1], 0, mode="promise_in_bounds") for x in arrays]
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


def _merge_exchange(n: int) -> np.ndarray:
    """Batcher's network (Knuth's algorithm 5.2.2M): each position's partner in each pass."""
    passes, places, bits = [], np.arange(n, dtype=np.int32), (n - 1).bit_length()
    for k in reversed(range(bits)):
        p = 2**k
        for distance, bit in [(p, 0), *((2**q - p, p) for q in range(bits - 1, k, -1))]:
            low = places[(places & p == bit) & (places + distance < n)]
            passes.append(partners := places.copy())
            partners[low], partners[low + distance] = low + distance, low
    return np.array(passes, np.int32).reshape(-1, n)


def _linear_solve(*arrays: Array, const_lengths: Any, jaxprs: Any) -> list[Array]:
    """``lax.custom_linear_solve`` without what only its derivatives need."""
    start = const_lengths.matvec + const_lengths.vecmat
    constants = arrays[start : start + const_lengths.solve]
    return jaxpr_as_fun(jaxprs.solve)(*constants, *arrays[sum(const_lengths) :])


def _entry(x: Array, k: Array, axis: int = 0) -> Array:
    return lax.dynamic_index_in_dim(x, k, axis, keepdims=False, allow_negative_indices=False)


def _lu(matrix: Array) -> tuple[Array, Array, Array]:
    """Gaussian elimination with partial pivoting: the factors, the pivots and the permutation."""
    places = jnp.arange(len(matrix), dtype=np.int32)

    def eliminate(carry: tuple[Array, Array], k: Array) -> tuple[tuple[Array, Array], Array]:
        sizes = jnp.where(places >= k, jnp.abs(_entry(carry[0], k, 1)), -1)
        pivot = lax.optimization_barrier(lax.argmax(sizes, 0, np.int32))

        def swapped(x: Array) -> Array:
            row = lax.broadcasted_iota(np.int32, x.shape, 0)
            chosen = jnp.where(row == pivot, x, 0).sum(0, x.dtype)
            return jnp.where(row == k, chosen, jnp.where(row == pivot, _entry(x, k), x))

        a, order = lax.optimization_barrier(jax.tree.map(swapped, carry))
        row, column = _entry(a, k), _entry(a, k, 1)
        factors = (column / jnp.where(_entry(row, k) == 0, 1, _entry(row, k)))[:, None]
        below = jnp.where(places == k, factors, jnp.where(places > k, a - factors * row, a))
        return (jnp.where(places[:, None] > k, below, a), order), pivot

    (factors, order), pivots = lax.scan(eliminate, (matrix, places), places)
    return factors, pivots, order


def _cholesky(matrix: Array, **_: Any) -> Array:
    """From the lower triangle. As in JAX, all is NaN unless the matrix is positive definite."""
    places = jnp.arange(len(matrix), dtype=np.int32)

    def eliminate(rest: Array, k: Array) -> tuple[Array, Array]:
        column = _entry(rest, k, 1)
        column = jnp.where(places >= k, column / jnp.sqrt(_entry(column, k)), 0)
        return rest - column[:, None] * column, column

    root = lax.scan(eliminate, matrix, places)[1].T
    return jnp.where(root[-1, -1] > 0, root, jnp.nan)


def _triangular_solve(
    a: Array,
    b: Array,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    unit_diagonal: bool,
    **_: Any,
) -> Array:
    if transpose_a == left_side:
        a, lower = a.T, not lower
    places = jnp.arange(len(a), dtype=np.int32)

    def substitute(rest: Array, k: Array) -> tuple[Array, Array]:
        column = _entry(a, k, 1)
        x = _entry(rest, k) if unit_diagonal else _entry(rest, k) / _entry(column, k)
        return rest - column[:, None] * x, x

    x = lax.scan(substitute, b if left_side else b.T, places, reverse=not lower)[1]
    return x if left_side else x.T


def _threefry(key_0: Array, key_1: Array, x: Array, y: Array) -> tuple[Array, ...]:
    """The hash behind ``jax.random`` (Salmon et al., 2011), which JAX makes a loop on a CPU."""
    keys = key_0, key_1, key_0 ^ key_1 ^ np.uint32(0x1BD11BDA)
    x, y = x + key_0, y + key_1
    for i in range(1, 6):
        for bits in _ROTATIONS[(i - 1) % 2]:
            x += y
            y = (y << bits | y >> 32 - bits) ^ x
        x, y = x + keys[i % 3], y + keys[(i + 1) % 3] + i
    return fuse(*jnp.broadcast_arrays(x, y))


_FOR_ARRAYS: dict[str, Callable] = {
    "dot_general": _dot,
    "argmax": partial(_arg_extreme, jnp.max),
    "argmin": partial(_arg_extreme, jnp.min),
    "sort": _sort,
    "threefry2x32": _threefry,
}
_FOR_MATRICES: dict[str, Callable] = {
    "lu": _lu,
    "cholesky": _cholesky,
    "triangular_solve": _triangular_solve,
}
