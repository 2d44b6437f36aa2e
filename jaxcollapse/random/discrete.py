"""Uniform integers and categorical draws, in integer arithmetic so that rare outcomes count."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_UNITS = 2.0**31
_COMPARE_ALL = 32  # With more outcomes, bisection is faster.


def below(word: Array, low_word: Any, count: Any) -> Array:
    """``floor(count * u)`` for the 64-bit fraction ``u`` of two words, so without visible bias."""
    word, low_word, count = jnp.broadcast_arrays(word, low_word, jnp.uint32(count))
    rest = word * count
    return lax.mulhi(word, count) + (rest + lax.mulhi(low_word, count) < rest)


def categorical(words: Array, weights: Array) -> Array:
    """An outcome for each word, by inversion. Weights with no positive total give -1.

    ``weights`` has the outcomes on its last axis, and the rest broadcast to the words' shape.
    Each chance is rounded to a multiple of 2^-31, and one of 0 is never drawn.
    """
    total = weights.sum(-1)
    valid = (weights >= 0).all(-1) & (total > 0) & jnp.isfinite(total)
    ends = jnp.cumsum(jnp.rint(weights / total[..., None] * _UNITS).astype(np.uint32), -1)
    place = lax.mulhi(words, jnp.broadcast_to(ends[..., -1], words.shape))
    if ends.shape[-1] <= _COMPARE_ALL:
        passed = ((place >= ends[..., k]).astype(np.int32) for k in range(ends.shape[-1] - 1))
        return jnp.where(valid, sum(passed, jnp.zeros(words.shape, np.int32)), -1)
    rows = np.arange(math.prod(ends.shape[:-1]), dtype=np.int32).reshape(ends.shape[:-1])
    return jnp.where(valid, _bisect(ends, rows, place), -1)


@jax.jit
def _bisect(ends: Array, rows: Array, place: Array) -> Array:
    """How many of its row's ends each place has reached."""
    size, count = ends.shape[-1], jnp.zeros(place.shape, np.int32)
    for bit in reversed(range((size - 1).bit_length())):
        end = ends.ravel()[rows * size + jnp.minimum(count + 2**bit, size) - 1]
        count += jnp.where(place >= end, np.int32(2**bit), 0)
    return count
