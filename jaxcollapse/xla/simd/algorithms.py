"""Operations that XLA does one run at a time, rewritten as arithmetic that every lane shares.

Each replacement is a function of one run's arrays, and the interpreter batches it like other code.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.xla import cost

from . import keys, linalg, sorting

LARGEST_MATRIX = 16
"""Larger ones are factorised sooner by LAPACK."""

_MOST_TERMS = 2**20  # In a product, whose partial sums are stored.
_MOST_COMPARED = 64  # Entries in a table that is searched without bisecting.
_ONE_BLOCK = 32  # A cumulative sum of no more terms is not split into blocks.
_NUMBERS = tuple(map(np.dtype, ("bool", "int32", "uint32", "int64", "float32", "float64")))


def rewrite(equation: Any, batched: Sequence[bool]) -> Callable | None:
    """A function that stands for an equation, if one is quicker."""
    if equation.primitive.name == cost.HIGH_LEVEL:
        return _short_search(equation) or cost.expansion(equation)
    if equation.primitive.name not in _REPLACEMENTS:
        return None
    function, suits = _REPLACEMENTS[equation.primitive.name]
    inputs = [x.aval for x in equation.invars]
    return partial(function, **equation.params) if suits(inputs, equation.params, batched) else None


def _short_search(equation: Any) -> Callable | None:
    """``searchsorted`` in a short table, by comparing with all of it: a bisection reads entries."""
    search, table = equation.params.get("_prim"), equation.invars[0].aval
    bisects = type(search).__name__ == "SearchSorted" and search.method.startswith("scan")
    if bisects and table.ndim == 1 and table.size <= _MOST_COMPARED:
        compared = partial(jnp.searchsorted, side=search.side, method="compare_all")
        return lambda *x: compared(*x).astype(equation.outvars[0].aval.dtype)
    return None


def _numbers(inputs: list[Any], *_: Any) -> bool:
    return all(x.size and x.dtype in _NUMBERS for x in inputs)


def _small_matrix(inputs: list[Any], *_: Any) -> bool:
    shape = inputs[0].shape
    return _numbers(inputs) and len(shape) == 2 and shape[0] == shape[1] <= LARGEST_MATRIX


def _small_product(inputs: list[Any], params: Any, batched: Sequence[bool]) -> bool:
    """A large matrix that all runs share meets all their lanes in one ordinary product."""
    (summed, _), (batch, _) = params["dimension_numbers"]
    common = math.prod(inputs[0].shape[axis] for axis in (*summed, *batch))
    shared = [x.shape for x, own in zip(inputs, batched) if not own and x.ndim > 1]
    few = inputs[0].size * inputs[1].size <= _MOST_TERMS * common
    return _numbers(inputs) and few and all(min(shape) < LARGEST_MATRIX for shape in shared)


def _one_key(inputs: list[Any], params: Any, *_: Any) -> bool:
    usual = str(inputs[0].dtype) == "key<fry>" and params.get("num_streams", 1) == 1
    return usual and not any(x.shape for x in inputs)


def _dot(
    a: Array, b: Array, *, dimension_numbers: Any, preferred_element_type: Any, **_: Any
) -> Array:
    (summed_a, summed_b), (batch_a, batch_b) = dimension_numbers
    free_a = [i for i in range(a.ndim) if i not in (*summed_a, *batch_a)]
    free_b = [i for i in range(b.ndim) if i not in (*summed_b, *batch_b)]
    dtype, first = preferred_element_type or jnp.result_type(a, b), len(summed_a) + len(batch_a)
    a = a.transpose(*summed_a, *batch_a, *free_a).astype(dtype)
    b = b.transpose(*summed_b, *batch_b, *free_b).astype(dtype)
    b = lax.expand_dims(b, range(first, a.ndim))
    return (lax.expand_dims(a, range(a.ndim, b.ndim)) * b).sum(tuple(range(len(summed_a))), dtype)


def _arg_extreme(extreme: Callable, x: Array, *, axes: tuple[int], index_dtype: Any) -> Array:
    """The first position of the extreme, or of a NaN."""
    x = lax.optimization_barrier(x)  # Computed twice, it could be rounded in two ways.
    found = (x == extreme(x, axes, keepdims=True)) | (x != x)
    places = lax.broadcasted_iota(np.int32, x.shape, *axes)
    return jnp.where(found, places, x.shape[axes[0]]).min(axes).astype(index_dtype)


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


_REPLACEMENTS: dict[str, tuple[Callable, Callable[..., bool]]] = {
    "dot_general": (_dot, _small_product),
    "argmax": (partial(_arg_extreme, jnp.max), _numbers),
    "argmin": (partial(_arg_extreme, jnp.min), _numbers),
    "cumsum": (_cumsum, _numbers),
    "sort": (sorting.sort, _numbers),
    "custom_linear_solve": (linalg.linear_solve, lambda *_: True),
    "lu": (linalg.lu, _small_matrix),
    "cholesky": (linalg.cholesky, _small_matrix),
    "triangular_solve": (linalg.triangular_solve, _small_matrix),
    "random_bits": (keys.random_bits, _one_key),
    "random_split": (keys.split, _one_key),
    "random_fold_in": (keys.fold_in, _one_key),
    "threefry2x32": (keys.threefry, _numbers),
}
"""For each primitive, what stands for it, and whether that suits some inputs."""
