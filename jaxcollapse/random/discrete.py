"""Uniform integers and categorical draws, in integer arithmetic so that rare outcomes count."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.xla.compiler import for_cpu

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


def _bisect(ends: Array, rows: np.ndarray, place: Array) -> Array:
    """How many of its row's ends each place has reached."""
    bits = (ends.shape[-1] - 1).bit_length()
    padding = [(0, 0)] * (ends.ndim - 1) + [(0, 2**bits - ends.shape[-1])]
    flat = jnp.pad(ends, padding, constant_values=np.uint32(2**32 - 1)).ravel()

    def halve(i: Array, index: Array) -> Array:
        step = np.int32(2 ** (bits - 1)) >> i
        end = flat.at[index + (step - 1)].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return index + jnp.where(place >= end, step, 0)

    # In a loop a CPU overlaps the reads of many places. Fused, each would wait for the one before.
    first = jnp.broadcast_to(rows << bits, place.shape)
    return lax.fori_loop(np.int32(0), np.int32(bits), halve, first, unroll=not for_cpu()) - first


def tally(words: Array, weights: Array) -> Array:
    """How often each outcome comes up in one trial for each word."""
    outcomes = categorical(words, weights)
    if len(weights) <= _COMPARE_ALL:
        counts = (outcomes == jnp.arange(len(weights))[:, None]).sum(1, np.int32)
    else:
        places = jnp.zeros(len(weights), np.int32).at[jnp.maximum(outcomes, 0)]
        counts = places.add(1, mode="promise_in_bounds", wrap_negative_indices=False)
    return jnp.where(outcomes[0] < 0, -1, counts)
