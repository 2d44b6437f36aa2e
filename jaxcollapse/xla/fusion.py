"""Control over how XLA fuses operations and lays out arrays, which decides a kernel's speed.

None of these changes a result beyond rounding, so a reader can take each for its plain meaning.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint

from .compiler import for_cpu

_ROWS_PER_FOLD = 16
_MOST_TERMS = 12  # With more in one pass, XLA would store the terms before it combines them.


def fuse(*arrays: Any) -> tuple[Array, ...]:
    """The identity on arrays of one shape, computed in a single pass (a multi-output fusion).

    A CPU fusion has one output, so several outputs would each repeat the work that they share.
    The exception is a variadic reduction: here, the sum of each array and zero. On an accelerator
    XLA finds such fusions by itself.
    """
    if not for_cpu():
        return tuple(map(jnp.asarray, arrays))
    first = jnp.arange(2).reshape(2, *[1] * arrays[0].ndim) == 0
    terms = [jnp.where(first, x, np.zeros((), x.dtype)) for x in arrays]
    return tuple(reduce_together(terms, [lax.add] * len(terms), [0] * len(terms), 0))


def materialise(*arrays: Any) -> tuple[Array, ...]:
    """``fuse``, also for a single array, whose lone reduction JAX 0.10 does not vectorise."""
    return fuse(*arrays) if len(arrays) > 1 else fuse(*arrays, *arrays)[:1]


def concatenate(arrays: Sequence[Array], axis: int) -> Array:
    """On a CPU as a plain copy, since nothing that is fused with it would vectorise."""
    apart: Callable = lax.optimization_barrier if for_cpu() else lambda x: x
    return apart(lax.concatenate(apart(list(arrays)), axis))


def reduce_together(
    arrays: Sequence[Array], operations: Sequence[Callable], units: Sequence[Any], axis: int
) -> Sequence[Array]:
    """Reduce an axis of arrays of one shape in a single pass, each by its own operation."""
    return lax.reduce(
        tuple(arrays),
        tuple(np.array(unit, x.dtype) for unit, x in zip(units, arrays)),
        lambda a, b: tuple(operation(x, y) for operation, x, y in zip(operations, a, b)),
        [axis],
    )


def reduce_rows(
    arrays: Sequence[Array], operations: Sequence[Callable], units: Sequence[Any]
) -> Sequence[Array]:
    """Reduce the last axis but one, whose length is a power of two, in arrays of one shape.

    A CPU folds 16 rows at a time, which vectorises, and keeps a long sum's rounding small. A GPU
    does that once, and its own reduction takes the rest.
    """
    *leading, rows, columns = arrays[0].shape

    def fold(arrays: Sequence[Array], *shape: int) -> Sequence[Array]:
        shaped = [x.reshape(*leading, *shape) for x in arrays]
        return reduce_together(shaped, operations, units, len(leading))

    if not for_cpu():
        first = min(_ROWS_PER_FOLD, rows)
        return fold(fold(arrays, first, rows // first, columns), rows // first, columns)
    while rows > 1:
        rows //= (factor := min(_ROWS_PER_FOLD, rows))
        arrays = fold(arrays, factor, rows * columns)
    return [x.reshape(*leading, columns) for x in arrays]


@partial(jax.jit, static_argnums=(1, 2))
def reduce_axis(x: Array, axis: int = 0, operation: Callable = lax.add) -> Array:
    """Reduce an axis that is not empty, with the small rounding of a pairwise sum.

    A CPU combines slices of it, a few in each pass, which vectorises over the later axes and fuses
    with what makes ``x``.
    """
    if not for_cpu() and operation is lax.add:
        return x.sum(axis, x.dtype)
    left_over = []
    while (rows := x.shape[axis]) > 1:
        passes = next(k for k in itertools.count(1) if _MOST_TERMS**k >= rows)
        fewest = next(k for k in itertools.count(2) if k**passes >= rows)
        terms = next((k for k in range(_MOST_TERMS, fewest, -1) if rows % k == 0), fewest)
        size = rows // terms
        if size * terms < rows:
            rest = lax.slice_in_dim(x, size * terms, rows, 1, axis)
            left_over.append(reduce_axis(rest, axis, operation))
        slices = (lax.slice_in_dim(x, k * size, (k + 1) * size, 1, axis) for k in range(terms))
        x = reduce(operation, slices)
        x = lax.optimization_barrier(x) if rows > _MOST_TERMS else x
    return reduce(operation, left_over, lax.squeeze(x, [axis]))


def cells_innermost(tree: Any) -> Any:
    """On an accelerator, store the first axis last, so that nearby threads share a seed's draws."""

    def constrain(x: Array) -> Array:
        return with_layout_constraint(x, Layout((*range(1, x.ndim), 0))) if len(x) > 1 else x

    return tree if for_cpu() else jax.tree.map(constrain, tree)


def opaque_zero(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that XLA takes for data, and that only the code generator after it folds away.

    On a GPU, arithmetic on a scalar gets a launch of its own. Adding these keeps it in the fusion.
    """
    places = sum(lax.broadcasted_iota(np.uint32, shape, axis) for axis in range(len(shape)))
    return zero_from(jnp.uint32(places)).astype(dtype)


def zero_from(words: Array) -> Array:
    """``opaque_zero`` in the shape of some uint32 words, also along the axes of a ``vmap``."""
    return words >> 1 >> 31


def inverse_root(x: Array) -> Array:
    """``1 / sqrt(x)``, finite at 0. On a CPU, XLA would give a root a pass of its own."""
    if for_cpu() and x.dtype == np.float32:
        return _newton_inverse_root(x)
    return lax.rsqrt(jnp.maximum(x, jnp.finfo(x.dtype).tiny))


@jax.jit
def _newton_inverse_root(x: Array) -> Array:
    y = lax.bitcast_convert_type(0x5F375A86 - (lax.bitcast_convert_type(x, np.int32) >> 1), x.dtype)
    for _ in range(3):
        y += y * (0.5 - 0.5 * (x * y) * y)
    return y


def cond_in_place(condition: Array, function: Callable[[Any], Any], value: Any) -> Any:
    """``function(value)`` if the condition holds, else ``value``, which ``lax.cond`` would copy."""

    def once(loop: tuple[Array, Any]) -> tuple[Any, Any]:
        return False, function(loop[1])

    return lax.while_loop(lambda loop: loop[0], once, (condition, value))[1]
