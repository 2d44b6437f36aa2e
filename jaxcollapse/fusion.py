"""Control over how XLA fuses operations, which decides the speed of a kernel on a CPU."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def together(*arrays: Any) -> tuple[Array, ...]:
    """The identity on arrays of one shape, computed in a single pass and stored.

    A CPU fusion has one output, so several outputs would each repeat the work that they share.
    The exception is a variadic reduction: here, the sum of each array and zero.
    """
    first = jnp.arange(2).reshape(2, *[1] * arrays[0].ndim) == 0
    zeros = tuple(np.zeros((), x.dtype) for x in arrays)
    padded = tuple(jnp.where(first, x, zero) for x, zero in zip(arrays, zeros))
    return lax.reduce(padded, zeros, lambda a, b: tuple(map(lax.add, a, b)), [0])


def when(condition: Array, function: Callable[[Any], Any], value: Any) -> Any:
    """``function(value)`` if the condition holds, else ``value``, which ``lax.cond`` would copy."""
    return lax.fori_loop(0, condition.astype(np.int32), lambda _, value: function(value), value)
