"""Operations that XLA does one run at a time, rewritten as arithmetic that every lane shares.

Each function here is for one run, and the interpreter batches it like any other code.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import jaxpr_as_fun
from jax.extend.random import threefry_prng_impl

from jaxcollapse.xla import cost
from jaxcollapse.xla.fusion import fuse

LARGEST_MATRIX = 16
"""Larger ones are factorised sooner by LAPACK."""

_ONE_BLOCK = 32
_FORWARD: Any = {"allow_negative_indices": False}
_wrap = partial(jax.random.wrap_key_data, impl="threefry2x32")
_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def rewrite(equation: Any, batched: Sequence[bool]) -> Callable | None:
    """A function that stands for an equation, if one is quicker."""
    name, params, inputs = (
        equation.primitive.name,
        equation.params,
        [x.aval for x in equation.invars],
    )
    if name == cost.HIGH_LEVEL:
        return cost.expansion(equation)
    if name == "custom_linear_solve":
        return partial(_linear_solve, **params)
    if name in _FOR_KEYS:
        plain = str(inputs[0].dtype) == "key<fry>" and params.get("num_streams", 1) == 1
        single = not any(x.shape for x in inputs)
        return partial(_FOR_KEYS[name], **params) if plain and single else None
    function = _FOR_ARRAYS.get(name) or _FOR_MATRICES.get(name)
    if not function or not all(x.size and x.dtype in _NUMBERS for x in inputs):
        return None
    shape = inputs[0].shape
    if name in _FOR_MATRICES and not (len(shape) == 2 and shape[0] == shape[1] <= LARGEST_MATRIX):
        return None
    if name == "dot_general":
        shared = [x.shape for x, own in zip(inputs, batched) if not own and x.ndim > 1]
        if any(min(shape) >= LARGEST_MATRIX for shape in shared):  # One product serves all lanes.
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

    n = len(places)

    def twice(x: Array) -> Array:
        """So that any rotation of it is one slice."""
        return lax.optimization_barrier(lax.broadcast(x, (2,))).reshape(2 * n, *x.shape[1:])

    def exchange(keys: list[Array], partners: Any) -> tuple[list[Array], None]:
        def rotated(offset: Any) -> list[Array]:
            return [lax.dynamic_slice_in_dim(x, offset, n, **_FORWARD) for x in keys]

        side, distance = lax.broadcast_in_dim(partners[0], places.shape, [0]), partners[1]
        own = [x[:n] for x in keys]
        up, down = _in_order(own, rotated(distance))[0], _in_order(own, rotated(n - distance))[1]
        new = (jnp.where(side > 0, a, jnp.where(side < 0, b, x)) for a, b, x in zip(up, down, own))
        return list(map(twice, new)), None

    keys = [
        x[:n] for x in lax.scan(exchange, list(map(twice, keys)), _merge_exchange(n), unroll=2)[0]
    ]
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


def _in_order(a: list[Array], b: list[Array]) -> tuple[list[Array], list[Array]]:
    """The lesser and the greater of two lists of keys, entry by entry."""
    less = a[-1] < b[-1]
    for x, y in zip(a[-2::-1], b[-2::-1]):
        less = (x < y) | (x == y) & less
    pairs = list(zip(a, b))
    return [jnp.where(less, x, y) for x, y in pairs], [jnp.where(less, y, x) for x, y in pairs]


def _merge_exchange(n: int) -> tuple[np.ndarray, np.ndarray]:
    """Batcher's network (Knuth's algorithm 5.2.2M).

    For each pass: on which side each position's partner lies, if it has one, and how far off.
    """
    places, bits, passes = np.arange(n), (n - 1).bit_length(), []
    for k in reversed(range(bits)):
        p = 2**k
        for distance, bit in [(p, 0), *((2**q - p, p) for q in range(bits - 1, k, -1))]:
            low = ((places & p == bit) & (places + distance < n)).astype(np.int32)
            passes.append([*(low - np.roll(low, distance)), distance])
    table = np.array(passes, np.int32).reshape(-1, n + 1)
    return table[:, :n], table[:, n]


def _cumsum(x: Array, *, axis: int, reverse: bool) -> Array:
    """Within blocks, all at once, and then across them. Sums of positive terms never fall."""

    def running(x: Array) -> tuple[Array, Array]:
        return lax.scan(lambda total, row: (total + row,) * 2, jnp.zeros_like(x[0]), x)

    x = jnp.moveaxis(jnp.flip(x, axis) if reverse else x, axis, 0)
    n, rest = len(x), x.shape[1:]
    if n <= _ONE_BLOCK:
        sums = running(x)[1]
    else:
        size = math.isqrt(n)
        blocks = jnp.pad(x, [(0, -n % size)] + [(0, 0)] * len(rest)).reshape(-1, size, *rest)
        totals, within = running(blocks.swapaxes(0, 1))
        before = running(jnp.concatenate([jnp.zeros_like(totals[:1]), totals[:-1]]))[1]
        sums = (before + within).swapaxes(0, 1).reshape(-1, *rest)[:n]
    sums = jnp.moveaxis(sums, 0, axis)
    return jnp.flip(sums, axis) if reverse else sums


def _random_bits(key: Array, *, bit_width: int, shape: tuple[int, ...], **_: Any) -> Array:
    return threefry_prng_impl.random_bits(jax.random.key_data(key), bit_width, shape)


def _split(key: Array, *, shape: tuple[int, ...], **_: Any) -> Array:
    return _wrap(threefry_prng_impl.split(jax.random.key_data(key), shape))


def _fold_in(key: Array, data: Array, **_: Any) -> Array:
    return _wrap(threefry_prng_impl.fold_in(jax.random.key_data(key), data))


def _linear_solve(*arrays: Array, const_lengths: Any, jaxprs: Any) -> list[Array]:
    """``lax.custom_linear_solve`` without what only its derivatives need."""
    start = const_lengths.matvec + const_lengths.vecmat
    constants = arrays[start : start + const_lengths.solve]
    return jaxpr_as_fun(jaxprs.solve)(*constants, *arrays[sum(const_lengths) :])


def _entry(x: Array, k: Array, axis: int = 0) -> Array:
    return lax.dynamic_index_in_dim(x, k, axis, keepdims=False, **_FORWARD)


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
    "cumsum": _cumsum,
    "threefry2x32": _threefry,
}
# These only lay bare the hash, for ``_threefry``.
_FOR_KEYS: dict[str, Callable] = {
    "random_bits": _random_bits,
    "random_split": _split,
    "random_fold_in": _fold_in,
}
_FOR_MATRICES: dict[str, Callable] = {
    "lu": _lu,
    "cholesky": _cholesky,
    "triangular_solve": _triangular_solve,
}
