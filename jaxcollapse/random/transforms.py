"""From uniform 32-bit words to floats, at the working precision."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# Minimax fits, with relative errors below float32's rounding:
# sin(pi x / 2) / x in powers of x^2 on [-1, 1], and log(1 + x) / x on [1/sqrt 2 - 1, sqrt 2 - 1].
_SINE = 1.57079632, -0.645963711, 0.0796896786, -0.00467376599, 0.000151484781
_LOG = (
    *(0.999999974, -0.49999988, 0.333341858, -0.250020747, 0.199568276),
    *(-0.16562374, 0.149523114, -0.143670109, 0.087224415),
)
_ROOT_HALF_BITS = 0x3F3504F3


def polynomial(coefficients: Sequence[Any], x: Array) -> Array:
    """By Horner's rule, lowest power first."""
    value = jnp.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = value * x + coefficient
    return value


def uniform(word: Array) -> Array:
    """Uniform on the open interval (0, 1), in steps of 2^-32 wherever floats are that fine."""
    u = (word.astype(float) + 0.5) * 2.0**-32
    return jnp.minimum(u, 1 - jnp.finfo(u.dtype).epsneg)


@jax.jit
def exponential(word: Array) -> Array:
    """Exponential with mean 1."""
    return minus_log(uniform(word))


def minus_log(u: Array) -> Array:
    """For a positive, normal float. XLA's logarithm is slower, as it handles 0, inf and NaN."""
    if u.dtype != np.float32:
        return -jnp.log(u)
    bits = lax.bitcast_convert_type(u, np.int32) - _ROOT_HALF_BITS
    x = lax.bitcast_convert_type((bits & 0x7FFFFF) + _ROOT_HALF_BITS, np.float32) - 1
    return (bits >> 23).astype(np.float32) * -float(np.log(2)) - x * polynomial(_LOG, x)


@jax.jit
def cosine(word: Array) -> Array:
    """The cosine of a uniform angle: ``word / 2^32`` turns."""
    x = 1 - jnp.abs(word.astype(np.int32).astype(float)) * 2.0**-30
    return x * polynomial(_SINE, x * x) if x.dtype == np.float32 else jnp.sin(np.pi / 2 * x)


def normal_pair(radius_word: Array, angle_word: Array, axis: int) -> Array:
    """Two independent standard normals (Box-Muller), along a new ``axis``."""
    # The barrier keeps the costly radius from being recomputed for each of the two.
    radius = lax.optimization_barrier(jnp.sqrt(2 * exponential(radius_word)))
    quarter_turn = np.array([0, 2**30], np.uint32).reshape(2, *[1] * (angle_word.ndim - axis))
    angles = jnp.expand_dims(angle_word, axis) + quarter_turn
    return jnp.expand_dims(radius, axis) * cosine(angles)


def normals(words: Sequence[Array]) -> tuple[Array, ...]:
    """The same normals as separate arrays: a pair from each two words."""
    radii = [jnp.sqrt(2 * exponential(word)) for word in words[::2]]
    turns = np.uint32(0), np.uint32(2**30)
    return tuple(r * cosine(word + turn) for r, word in zip(radii, words[1::2]) for turn in turns)
