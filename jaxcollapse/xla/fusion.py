"""Control over how XLA compiles operations: above all fusion, which decides a CPU's speed."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def fuse(*arrays: Any) -> tuple[Array, ...]:
    """The identity on arrays of one shape, computed in a single pass and stored.

    A CPU fusion has one output, so several outputs would each repeat the work that they share.
    The exception is a variadic reduction: here, the sum of each array and zero.
    """
    first = jnp.arange(2).reshape(2, *[1] * arrays[0].ndim) == 0
    return sums(*(jnp.where(first, x, np.zeros((), x.dtype)) for x in arrays))


def sums(*arrays: Array) -> tuple[Array, ...]:
    """Arrays of one shape, each summed along its first axis, in a single pass."""
    zeros = tuple(np.zeros((), x.dtype) for x in arrays)
    return lax.reduce(arrays, zeros, lambda a, b: tuple(map(lax.add, a, b)), [0])


def materialise(*arrays: Any) -> tuple[Array, ...]:
    """``fuse``, also for a single array, whose lone reduction JAX 0.10 does not vectorise."""
    return fuse(*arrays) if len(arrays) > 1 else fuse(*arrays, *arrays)[:1]


@jax.jit
def inverse_root(x: Array) -> Array:
    """``1 / sqrt(x)`` by Newton's method, finite at 0. XLA gives a root a pass of its own."""
    if x.dtype != np.float32:
        return lax.rsqrt(jnp.maximum(x, jnp.finfo(x.dtype).tiny))
    y = lax.bitcast_convert_type(0x5F375A86 - (lax.bitcast_convert_type(x, np.int32) >> 1), x.dtype)
    for _ in range(3):
        y += y * (0.5 - 0.5 * (x * y) * y)
    return y


def cond_in_place(condition: Array, function: Callable[[Any], Any], value: Any) -> Any:
    """``function(value)`` if the condition holds, else ``value``, which ``lax.cond`` would copy."""
    return lax.fori_loop(0, condition.astype(np.int32), lambda _, value: function(value), value)


def dot(a: Any, b: Any) -> Array:
    """At full precision, which on an accelerator is not the default."""
    return jnp.dot(a, b, precision=lax.Precision.HIGHEST)
