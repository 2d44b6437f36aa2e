"""A cheaper exponential, for sums in which tiny terms do not matter."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .compiler import for_cpu

# A minimax fit of 2^x on [-1/2, 1/2].
_POWERS = 1.0, 0.693147028, 0.240222421, 0.0555070732, 0.00967151266, 0.00132647271
_ROUNDER = 1.5 * 2**23 + 127  # Adding it leaves a float's exponent field in the low bits.


@jax.custom_jvp
def decay(x: Array) -> Array:
    """``exp(-x)`` for ``x >= 0``, but no less than about 1e-18."""
    if not for_cpu() or x.dtype != np.float32:
        return jnp.exp(-x)
    power = jnp.where(x > 42, 42, x) * -math.log2(math.e)
    whole = jnp.rint(power)
    rest, value = power - whole, jnp.full_like(x, _POWERS[-1])
    for coefficient in _POWERS[-2::-1]:
        value = value * rest + coefficient
    bits = lax.bitcast_convert_type(whole + _ROUNDER, np.int32) << 23
    return value * lax.bitcast_convert_type(bits, np.float32)


decay.defjvps(lambda tangent, value, x: -value * tangent)
