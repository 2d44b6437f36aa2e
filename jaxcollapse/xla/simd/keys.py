"""``jax.random``'s primitives for one key, down to their hash, which is unrolled."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.random import threefry_prng_impl

from jaxcollapse.xla.fusion import fuse

_wrap = partial(jax.random.wrap_key_data, impl="threefry2x32")
_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def random_bits(key: Array, *, bit_width: int, shape: tuple[int, ...], **_: Any) -> Array:
    return threefry_prng_impl.random_bits(jax.random.key_data(key), bit_width, shape)


def split(key: Array, *, shape: tuple[int, ...], **_: Any) -> Array:
    return _wrap(threefry_prng_impl.split(jax.random.key_data(key), shape))


def fold_in(key: Array, data: Array, **_: Any) -> Array:
    return _wrap(threefry_prng_impl.fold_in(jax.random.key_data(key), data))


def threefry(key_0: Array, key_1: Array, x: Array, y: Array) -> tuple[Array, ...]:
    """The hash behind ``jax.random`` (Salmon et al., 2011), which JAX makes a loop on a CPU."""
    keys = key_0, key_1, key_0 ^ key_1 ^ np.uint32(0x1BD11BDA)
    x, y = x + key_0, y + key_1
    for i in range(1, 6):
        for bits in _ROTATIONS[(i - 1) % 2]:
            x += y
            y = (y << bits | y >> 32 - bits) ^ x
        x, y = x + keys[i % 3], y + keys[(i + 1) % 3] + i
    return fuse(*jnp.broadcast_arrays(x, y))
